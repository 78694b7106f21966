/** `npm start`: a gateway and a runner, and the demo recipe run through both. */
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { Command } from "commander";
import { wholeNumber } from "#cli/commands/define.ts";
import { isListening } from "#cli/host/ports.ts";
import { DEFAULT_PORT } from "#cli/project/connection.ts";
import { consoleLink, describeLink } from "#cli/project/console-link.ts";
import { CONFIG_FILE, loadConfig, openProject } from "#cli/project/project.ts";
import { savedFile } from "#cli/project/saved-gateways.ts";
import { STARTER_AGENT, STARTER_CONFIG } from "#cli/project/starter.ts";
import { watchRun } from "#cli/runs/watch.ts";
import type { GatewayService } from "#cli/serve/gateway-service.ts";
import { createLogger } from "#cli/serve/log.ts";
import { troubleOf } from "#cli/serve/runner-service.ts";
import { serve } from "#cli/serve/serve.ts";
import { reportFailure } from "#cli/terminal/failure.ts";
import { print } from "#cli/terminal/output.ts";

const PROMPT = "A lighthouse keeper's guide to safe harbours";

const options = new Command("npm start --")
  .option("--once", "exit after the demo")
  .option("--out <dir>", "where the demo's files go", "demo")
  .option("--port <n>", `the gateway's port (default: ${DEFAULT_PORT} if that is free)`, wholeNumber(0, 65_535))
  .parse()
  .opts<{ once?: boolean; out: string; port?: number }>();

async function demo({ admin }: GatewayService): Promise<number> {
  print(`\n$ sallyport run ${STARTER_AGENT} "${PROMPT}" --out ${options.out}`);
  const { id } = await admin.createRun({ agent: STARTER_AGENT, message: PROMPT });
  return watchRun(admin, id, { out: options.out });
}

function howToGoOn(url: string, tokensFile: string): string {
  return `
It stays up until Ctrl-C. In another terminal:

  scripts/sallyport run shout "hello from a container"

Agents and people are in ${CONFIG_FILE}; \`kill -HUP ${process.pid}\` reads it again. An OpenAI client connects to
${url}/v1 with the admin token in ${path.relative(".", tokensFile)}. docs/getting-started.md goes on from here.`;
}

async function start(config: string): Promise<void> {
  if (!existsSync(config)) writeFileSync(config, STARTER_CONFIG);
  const project = openProject({ config });
  const hasDemo = loadConfig(project).agents.some((agent) => agent.id === STARTER_AGENT);
  const port = options.port ?? (options.once || (await isListening(DEFAULT_PORT)) ? 0 : DEFAULT_PORT);
  const logger = createLogger(false);
  logger.level = "warn";
  print("Starting a gateway and a runner. The first start builds the demo's image.");
  await serve(
    { config },
    {
      port,
      runner: true,
      logger,
      async onReady({ gateway, runner }, stop) {
        if (!gateway || !runner) return;
        const { agents, ...presence } = runner.runner.presence();
        const trouble = troubleOf({ ...presence, agents: agents.filter(({ id }) => id === STARTER_AGENT) });
        if (trouble) throw new Error(`The demo cannot run. ${trouble}`);
        print(`The gateway is at ${gateway.url}, and a runner is connected.`);
        if (hasDemo) process.exitCode = await demo(gateway);
        if (options.once) return stop();
        print(howToGoOn(gateway.url, savedFile(project, "local")));
        print(`\n${describeLink(await consoleLink(gateway.admin, gateway.url))}`);
      },
    },
  );
}

// A single demo leaves the checkout's own config and state alone, and can run beside them.
const scratch = options.once ? mkdtempSync(path.join(tmpdir(), "sallyport-demo-")) : undefined;
try {
  await start(path.join(scratch ?? ".", CONFIG_FILE));
} catch (error) {
  process.exitCode = reportFailure(error, false);
} finally {
  if (scratch) rmSync(scratch, { recursive: true, force: true });
}

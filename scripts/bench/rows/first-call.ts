/** From a message to the model's first sight of it, in a new session, beside the same program launched on the host. */
import assert from "node:assert/strict";
import { readFileSync, realpathSync } from "node:fs";
import path from "node:path";
import { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import * as acp from "@agentclientprotocol/sdk";
import { LLMock } from "@copilotkit/aimock";
import { PACKAGE_ROOT } from "#cli/host/package-root.ts";
import { makeFolder } from "#test/support/cli.ts";
import { install, type Installable } from "#test/support/install.ts";
import { inTurn, settled, shortRounds, type Side } from "../measure.ts";
import { type Launch, withLauncher } from "../peers/program.ts";
import type { Bench, Result, Row } from "../row.ts";

const ANSWER = "An answer from the model.";
const KEY = "made-up-model-key";

/** A container counts as warm once its program is launched, and the program takes a while longer to load. */
const LOADED_WITHIN_MS = 3000;

/** The very package and version that the recipe puts in its image. */
function packageOf(recipe: string, bin: string): Installable {
  const dockerfile = readFileSync(path.join(PACKAGE_ROOT, "recipes", recipe, "Dockerfile"), "utf8");
  return { from: "npm", packages: [/\S+@\d[\d.]+/.exec(dockerfile)?.[0] ?? ""], bin };
}

/** With a network at hand, so that the image is there when the row has none. */
async function buildImage(recipe: string): Promise<void> {
  const folder = makeFolder();
  const { code, stderr } = await folder.run(["recipes", "build", recipe], { env: process.env });
  await folder.remove();
  assert.equal(code, 0, stderr);
}

type AskBare = (launch: Launch, message: string) => Promise<void>;

async function measure(bench: Bench, model: LLMock, askBare: (message: string) => Promise<void>): Promise<Result[]> {
  const heardAt = new Map<string, number>();
  model.addFixture({
    match: { predicate: () => true },
    response: ({ messages }) => {
      const [message] = /message-\d+/.exec(JSON.stringify(messages)) ?? [];
      if (message && !heardAt.has(message)) heardAt.set(message, performance.now());
      return { content: ANSWER };
    },
  });
  const untilHeard = (label: string, ask: (message: string) => Promise<void>): Side => ({
    label,
    async measure() {
      await settled(bench, 1);
      await sleep(LOADED_WITHIN_MS);
      const [message, start] = [`message-${heardAt.size}`, performance.now()];
      await ask(message);
      return (heardAt.get(message) ?? NaN) - start;
    },
  });
  const ours = untilHeard("POST /api/runs to the first model call", async (message) => {
    const run = await bench.client.createRun({ agent: "coder", message, session: message, wait: true });
    assert.equal(run.text, ANSWER, run.error?.message);
  });
  const result = await inTurn(shortRounds(bench), "ms", ours, untilHeard("launched bare on the host", askBare));
  return [{ ...result, target: { atMost: 0.6 } }];
}

function firstCallRow(name: string, recipe: string, bin: string, askBare: AskBare): Row {
  return {
    name,
    install: () => Promise.all([install(packageOf(recipe, bin)), buildImage(recipe)]),
    async run(withBench) {
      const model = new LLMock({ port: 0, host: "127.0.0.1" });
      const url = await model.start();
      const config = `[[agents]]\nid = "coder"\nrecipe = "${recipe}"\nbrokers.ANTHROPIC_BASE_URL.url = "${url}"`;
      const env = { ANTHROPIC_API_KEY: KEY };
      const bareEnv = { ...env, ANTHROPIC_BASE_URL: url, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" };
      try {
        return await withLauncher(await install(packageOf(recipe, bin)), bareEnv, (launch) =>
          withBench({ config, env }, (bench) => measure(bench, model, (message) => askBare(launch, message))),
        );
      } finally {
        await model.stop();
      }
    },
  };
}

export const firstCallOfClaude: Row = firstCallRow("first-call-claude", "claude-cli", "claude", (launch, message) =>
  launch(["--print"], async ({ stdin, stdout }) => {
    stdin.end(message);
    assert.equal((await text(stdout)).trim(), ANSWER);
  }),
);

export const firstCallOfAcp: Row = firstCallRow("first-call-acp", "claude-acp", "claude-agent-acp", (launch, message) =>
  launch([], async ({ stdin, stdout, pid }) => {
    const stream = acp.ndJsonStream(Writable.toWeb(stdin), Readable.toWeb(stdout) as ReadableStream<Uint8Array>);
    const { agent } = acp
      .client({ name: "bench" })
      .onNotification(acp.methods.client.session.update, () => {})
      .connect(stream);
    const { initialize, session } = acp.methods.agent;
    await agent.request(initialize, { protocolVersion: acp.PROTOCOL_VERSION });
    const { sessionId } = await agent.request(session.new, { cwd: realpathSync(`/proc/${pid}/cwd`), mcpServers: [] });
    const { stopReason } = await agent.request(session.prompt, {
      sessionId,
      prompt: [{ type: "text", text: message }],
    });
    assert.equal(stopReason, "end_turn");
  }),
);

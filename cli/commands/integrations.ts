import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync } from "node:fs";
import { Argument, type Command } from "commander";
import type { Config } from "#protocol/config/config.ts";
import type { HttpAgentOf } from "#protocol/config/http-agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import { OpenClaw } from "../integrations/openclaw.ts";
import { gatewayUrl } from "../project/connection.ts";
import { envFileOf, loadConfig, openProject, type Project } from "../project/project.ts";
import { answer, note, print } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";

interface InstallOptions extends CommonOptions {
  agent?: string;
  command: string;
  restart: boolean;
}

const NEW_NAMES = { api_key_env: "OPENCLAW_BRIDGE_TOKEN", reply_token_env: "OPENCLAW_REPLY_TOKEN" };

const NEW_AGENT = `[[agents]]
id = "openclaw"
kind = "openclaw-channel"
endpoint = "http://127.0.0.1:18789"
api_key_env = "${NEW_NAMES.api_key_env}"
reply_token_env = "${NEW_NAMES.reply_token_env}"`;

function bridgedAgent(config: Config | undefined, id: string | undefined): HttpAgentOf<"openclaw-channel"> | undefined {
  const agents = config?.agents.filter((agent) => agent.kind === "openclaw-channel") ?? [];
  if (id === undefined && new Set(agents.map(({ endpoint }) => endpoint)).size <= 1) return agents[0];
  const named = agents.find((agent) => agent.id === id);
  if (named) return named;
  const known = agents.map((agent) => agent.id).join(", ") || "there are none";
  throw new SallyportError("invalid_request", `Give --agent the id of an openclaw-channel agent: ${known}.`);
}

/** A token that is not set is made, and kept in the env file. */
function token(project: Project, name: string): string {
  const known = project.env[name]?.trim();
  if (known) return known;
  const made = randomBytes(24).toString("hex");
  const file = envFileOf(project.configFile);
  appendFileSync(file, `\n${name}=${made}\n`, { mode: 0o600 });
  note(`Made ${name} and saved it in ${file}. Restart the gateway, or deploy it again, so that it has it too.`);
  return made;
}

function install(_integration: string, options: InstallOptions): void {
  const project = openProject(options);
  const config = existsSync(project.configFile) ? loadConfig(project) : undefined;
  const agent = bridgedAgent(config, options.agent);
  const { api_key_env, reply_token_env } = agent ?? NEW_NAMES;
  if (!api_key_env) {
    throw new SallyportError(
      "invalid_config",
      `The agent needs api_key_env, such as "${NEW_NAMES.api_key_env}", to name the bridge's token.`,
      "",
    );
  }
  const replyWebhook = `${config?.gateway.public_url ?? gatewayUrl(project)}/hooks/reply`;
  const openClaw = new OpenClaw(options.command);
  openClaw.install({
    authToken: token(project, api_key_env),
    replyAuthToken: token(project, reply_token_env),
    replyWebhook,
  });
  const obstacle = options.restart ? openClaw.restart() : "--no-restart was given.";
  answer(options, { plugin: "sallyport", reply_webhook: replyWebhook, restarted: obstacle === undefined }, () => {
    print(`The plugin is installed, configured and allowed. It sends replies to ${replyWebhook}.`);
    print(obstacle === undefined ? "OpenClaw was restarted." : `Restart OpenClaw yourself: ${obstacle}`);
    print(agent ? "`sallyport doctor` tests the bridge." : `Add this to ${project.configFile}:\n\n${NEW_AGENT}`);
  });
}

export function addIntegrations(program: Command): void {
  const integrations = program.command("integrations").description("Install Sallyport's plugins into other programs");
  subcommand(integrations, "install", "Install, configure and allow a plugin, and restart its program", [
    "integrations install openclaw",
    "integrations install openclaw --agent librarian --no-restart",
  ])
    .addArgument(new Argument("<integration>").choices(["openclaw"]))
    .option("--agent <id>", "whose tokens to use, if the config has several OpenClaws")
    .option("--command <path>", "OpenClaw's executable", "openclaw")
    .option("--no-restart", "leave the restart to you")
    .action(install);
}

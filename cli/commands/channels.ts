import { EventEmitter, once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import type { Command } from "commander";
import type { ChannelSetup, MockReply } from "#protocol/channels.ts";
import { SallyportError } from "#protocol/errors.ts";
import { listenForReplies, sendMock } from "../channels/mock-chat.ts";
import { clientConnection, connect } from "../project/connection.ts";
import { loadConfig, openProject, type Project } from "../project/project.ts";
import { EXIT } from "../terminal/failure.ts";
import { answer, byteSize, note, oneLine, print, printJson } from "../terminal/output.ts";
import { repeated, subcommand, wholeNumber, type CommonOptions } from "./define.ts";

const PLACEHOLDER = /\$\{(\w+)\}/g;

function secret({ env }: Project, name: string): string {
  const value = env[name];
  if (!value)
    throw new SallyportError("invalid_config", `${name} is not set.`, "Add it to .env, or to the environment.");
  return value;
}

/** Only this channel's own secrets are filled in, whatever the gateway's file asks for. */
function saveWithSecrets(project: Project, id: string, content: string, file: string): void {
  const filled = content.replace(PLACEHOLDER, (placeholder, name: string) => {
    const channel = loadConfig(project).channels.find((each) => each.id === id.toLowerCase());
    const isOwn = Object.entries(channel ?? {}).some(([key, value]) => key.endsWith("_env") && value === name);
    return isOwn ? JSON.stringify(secret(project, name)).slice(1, -1) : placeholder;
  });
  rmSync(file, { force: true });
  writeFileSync(file, filled, { mode: 0o600 });
}

async function setup(id: string, options: CommonOptions & { url?: string; out?: string }): Promise<void> {
  const result = await connect(options).request<ChannelSetup>("POST", `/api/channels/${encodeURIComponent(id)}/setup`, {
    json: { public_url: options.url },
  });
  const { ok, detail, done, todo, file, webhook_url: url } = result;
  if (file && options.out) saveWithSecrets(openProject(options), id, file.content, options.out);
  answer(options, result, () => {
    note([`${id}: ${detail}`, `Webhook: ${url}`, ...done, ...todo.map((step) => `To do: ${step}`)].join("\n"));
    if (!options.url && new URL(url).hostname === "127.0.0.1") {
      note("Only this machine can reach that address. Set public_url under [gateway], or give --url.");
    }
    if (!file) return;
    if (options.out) return note(`Wrote ${options.out}.`);
    print(file.content.trimEnd());
    if (file.content.match(PLACEHOLDER)) note(`To have the secrets filled in, add --out ${file.name}`);
  });
  if (!ok) process.exitCode = EXIT.failed;
}

function printReply({ text, files }: MockReply): void {
  const links = files.map(({ name, type, size, url }) => oneLine(`${name} (${type}, ${byteSize(size)}): ${url}`));
  print([text, ...links].filter(Boolean).join("\n"));
}

interface ChatOptions extends CommonOptions {
  as: string;
  chat?: string;
  file?: string[];
  wait: number;
}

async function chat(id: string, options: ChatOptions): Promise<void> {
  const project = openProject(options);
  const config = loadConfig(project).channels.find((channel) => channel.id === id.toLowerCase());
  if (config?.kind !== "mock") {
    throw new SallyportError(
      "invalid_config",
      `There is no mock channel "${id}".`,
      'Add [[channels]] with kind = "mock".',
    );
  }
  const webhookUrl = `${clientConnection(project).url}/channels/${config.id}`;
  const channel = { webhookUrl, apiUrl: config.api_url, token: secret(project, config.token_env) };
  const files = (options.file ?? []).map((file) => ({
    name: path.basename(file),
    data_base64: readFileSync(file, "base64"),
  }));
  const replies = new EventEmitter();
  let unanswered = 0;
  const server = await listenForReplies(channel, (reply) => {
    if (options.json) printJson(reply, 0);
    else printReply(reply);
    unanswered -= 1;
    replies.emit("reply");
  });
  try {
    for await (const text of createInterface({ input: process.stdin })) {
      if (!text.trim()) continue;
      unanswered += 1;
      await sendMock(channel, { sender: options.as, chat: options.chat, text, files: files.splice(0) });
    }
    while (unanswered > 0) {
      await once(replies, "reply", { signal: AbortSignal.timeout(options.wait * 1000) }).catch(() => {
        const hint = `An unknown sender is ignored. Try \`sallyport config explain ${options.as} --channel ${config.id}\`.`;
        throw new SallyportError("timeout", `No reply came in ${options.wait} s.`, hint);
      });
    }
  } finally {
    server.close().closeAllConnections();
  }
}

export function addChannels(program: Command): void {
  const channels = program.command("channels").description("Set up a chat platform, or try the mock one");
  subcommand(channels, "setup <channel>", "Check the credentials, and register the webhook or say how to", [
    "channels setup telegram --url https://gateway.example.com",
    "channels setup matrix --out sallyport-registration.yaml",
  ])
    .option("--url <url>", "the gateway's public address (default: public_url in the config)")
    .option("-o, --out <file>", "save the manifest or registration file, with its secrets filled in")
    .action(setup);
  subcommand(channels, "chat <channel>", "Send each line of stdin to a mock channel, and print the replies", [
    "channels chat mock --as ada",
  ])
    .requiredOption("--as <sender>", "the sender's id, as in an identity's aliases")
    .option("--chat <id>", "speak in this group, and not in the sender's own chat")
    .option("-f, --file <path>", "send a file with the first line; may be repeated", repeated)
    .option("--wait <seconds>", "how long to wait for each reply once stdin has ended", wholeNumber(1, 86_400), 120)
    .action(chat);
}

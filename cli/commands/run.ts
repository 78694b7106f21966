import { openAsBlob, statSync } from "node:fs";
import path from "node:path";
import type { Command } from "commander";
import type { SallyportClient } from "#client/client.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { RequestFile } from "#protocol/run.ts";
import { connect } from "../project/connection.ts";
import { watchRun, type WatchOptions } from "../runs/watch.ts";
import { listenForSignals } from "../serve/signals.ts";
import { EXIT } from "../terminal/failure.ts";
import { note } from "../terminal/output.ts";
import { outOption, repeated, subcommand, verboseOption, type CommonOptions } from "./define.ts";

interface RunOptions extends CommonOptions, WatchOptions {
  file?: string[];
  session?: string;
  model?: string;
}

/** More than any gateway can be configured to take, so that an endless pipe is refused here. */
const MAX_STDIN_BYTES = 2 * 1024 * 1024;

async function readMessage(): Promise<string> {
  if (process.stdin.isTTY) note("Type the task, then Ctrl-D.");
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_STDIN_BYTES) throw new SallyportError("too_large", "Stdin is too long.", "Send it with --file.");
    chunks.push(chunk);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(Buffer.concat(chunks));
  } catch {
    throw new SallyportError("invalid_request", "Stdin is not UTF-8 text.", "Send it with --file.");
  }
}

async function upload(client: SallyportClient, file: string): Promise<RequestFile> {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) {
    throw new SallyportError("invalid_request", `There is no file ${file}.`);
  }
  const { upload_id } = await client.upload(path.basename(file), await openAsBlob(file));
  return { upload_id };
}

async function run(agent: string, text: string | undefined, options: RunOptions): Promise<void> {
  const client = connect(options);
  const message = text ?? (await readMessage());
  const files = options.file && (await Promise.all(options.file.map((file) => upload(client, file))));
  const { id } = await client.createRun({ agent, message, files, session: options.session, model: options.model });
  const onStop = (count: number): void => {
    if (count > 1) process.exit(EXIT.cancelled);
    note("Cancelling. Signal again to leave without waiting.");
    client.cancelRun(id).catch((error: unknown) => note(`error: ${messageOf(error)}`));
  };
  listenForSignals({ onStop, onReload: () => onStop(1) });
  process.exitCode = await watchRun(client, id, options);
}

export function addRun(program: Command): void {
  subcommand(program, "run <agent> [text]", "Ask an agent, and watch it work. The text is stdin if not given", [
    'run brief "A podcast about tide pools" --out brief',
    "run shout < notes.txt",
    'run reviewer "Is this sound?" --file plan.pdf --session plan',
  ])
    .option("-f, --file <file>", "send a file; may be repeated", repeated)
    .option("-s, --session <name>", "continue the conversation of this name")
    .option("-m, --model <model>", "use another model, where the agent allows that")
    .addOption(outOption())
    .addOption(verboseOption())
    .action(run);
}

/** Fetches what the platform holds for a turn. It happens after the ack, while the turn keeps its place in line. */
import { messageOf } from "#protocol/errors.ts";
import { checkFileSize, checkFileTotals, storeFile, withSafeNames } from "../../artifacts/intake.ts";
import type { StoredFile } from "../../artifacts/keys.ts";
import type { Channel, RemoteFile, Surroundings } from "../../channels/channel.ts";
import { currentDeployment } from "../../directory/deployment.ts";
import { log } from "../../log.ts";
import { clip, inlineCode } from "../../text.ts";
import type { Context } from "../context.ts";
import { postNotice } from "../outbox/post.ts";
import { abandonRun, dispatchIfDue } from "../runs/lifecycle.ts";
import type { RunRecord } from "../runs/record.ts";
import { findRun, saveRun, saveText, textOf } from "../runs/store.ts";
import { quoteBlock } from "../sessions/prompt.ts";

const EARLIER_MESSAGES = 20;

interface Fetched {
  files: StoredFile[];
  missing: { name: string; reason: string }[];
}

async function fetchFiles(
  context: Context,
  channel: Channel | undefined,
  run: RunRecord,
  remote: RemoteFile[],
): Promise<Fetched> {
  const fetched: Fetched = { files: [], missing: [] };
  const checkRoomFor = (size: number): void =>
    checkFileTotals([...fetched.files.map((kept) => kept.size), size], run.limits);
  for (const file of remote) {
    const { name, type, size = 0 } = file;
    try {
      checkFileSize(name, size, run.limits);
      checkRoomFor(size);
      const response = await channel?.fetchFile(file);
      if (!response?.body) throw new Error("The platform sent nothing.");
      const body = response.body as ReadableStream<Uint8Array>;
      const incoming = { name, type: type ?? response.headers.get("content-type") ?? undefined, body };
      const stored = await storeFile(context.env.FILES, incoming, run.limits, context.now());
      checkRoomFor(stored.size);
      fetched.files.push(stored);
    } catch (error) {
      fetched.missing.push({ name: clip(name, 200), reason: messageOf(error) });
    }
  }
  return fetched;
}

function finishPreparing(
  context: Context,
  run: RunRecord,
  { files, missing }: Fetched,
  { earlier = [], workspace }: Surroundings,
): void {
  const list = missing.map(({ name, reason }) => `- ${inlineCode(name)}: ${reason}`).join("\n");
  if (list && files.length === 0 && !textOf(context, run.id, "message").trim()) {
    return abandonRun(context, run, "invalid_request", `Nothing was run, as no file could be fetched:\n${list}`);
  }
  if (list && run.chat)
    postNotice(context, run, run.chat, `Going on without these files, which could not be fetched:\n${list}`);
  const unfetched = missing.map(({ name, reason }) => ({ author: name, text: reason }));
  const preamble =
    quoteBlock("Earlier in this thread.", earlier.slice(-EARLIER_MESSAGES)) +
    quoteBlock("Files that were sent but could not be fetched.", unfetched);
  saveText(context, run.id, "preamble", preamble);
  const ready: RunRecord = {
    ...run,
    unfetched: undefined,
    files: withSafeNames(files),
    workspace: workspace && run.agent.repos.includes(workspace.repo) ? workspace : undefined,
  };
  saveRun(context, ready);
  dispatchIfDue(context, ready);
}

export async function prepareRun(context: Context, runId: string): Promise<void> {
  const { channels } = await currentDeployment(context.env);
  const run = findRun(context, runId);
  if (!run?.unfetched || !run.chat || run.phase !== "lined_up") return;
  const channel = channels.get(run.chat.channel);
  const fetched = await fetchFiles(context, channel, run, run.unfetched.files);
  let surroundings: Surroundings | undefined;
  let problem: string | undefined;
  try {
    surroundings = await channel?.surroundings?.(run.chat, run.unfetched.first);
  } catch (error) {
    problem = messageOf(error);
    log("warn", "could not read the thread", { run: runId, error: problem });
  }
  context.transact(() => {
    const current = findRun(context, runId);
    if (current?.phase !== "lined_up") return;
    if (problem) current.notices.push(`The rest of this thread could not be read: ${problem}`);
    finishPreparing(context, current, fetched, surroundings ?? {});
  });
}

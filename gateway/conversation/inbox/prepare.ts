/** Readies a chat's turn. It happens after the ack, while the turn keeps its place in line. */
import { messageOf, SallyportError } from "#protocol/errors.ts";
import { listedRepo } from "#protocol/repos.ts";
import type { WorkspaceRequest } from "#protocol/run.ts";
import { storeWhatFits, type Intake, type OfferedFile } from "../../artifacts/intake.ts";
import type { Channel, EarlierMessage, RemoteFile } from "../../channels/channel.ts";
import { PlatformError } from "../../channels/http.ts";
import { settle } from "../../durable/rpc.ts";
import { log } from "../../log.ts";
import { ledgerOf } from "../../objects.ts";
import type { Allowance } from "../../policy/budgets.ts";
import { inlineCode } from "../../text.ts";
import type { Context } from "../context.ts";
import { feedRefusal } from "../ledger-feed.ts";
import { postNotice } from "../outbox/post.ts";
import { abandonRun, commitRun, dispatchIfDue, endRun } from "../runs/lifecycle.ts";
import type { RunRecord } from "../runs/record.ts";
import { findRun, saveRun, saveText, textOf } from "../runs/store.ts";
import { addNotices } from "../runs/transcript.ts";
import { quoteBlock } from "../sessions/prompt.ts";

const EARLIER_MESSAGES = 20;
/** How long a turn, and so its whole line, waits for a platform that cannot give a file at the moment. */
const FETCH_PATIENCE_MS = 60_000;
const FETCH_AGAIN_MS = 5000;
/**
 * A turn has no deadline until it is ready, so one that keeps failing here would hold up its line for ever. With backoff
 * these take a little over four minutes. Its age would not do, since any turn is old after a long outage.
 */
const MAX_FAILURES = 8;

function whenToFetchAgain(context: Context, run: RunRecord, error: unknown): number | undefined {
  if (!(error instanceof PlatformError) || error.outcome.kind === "failed") return undefined;
  const asked = error.outcome.kind === "retry" ? error.outcome.afterMs : undefined;
  const at = context.now() + Math.max(1000, asked ?? FETCH_AGAIN_MS);
  return at <= run.createdAt + FETCH_PATIENCE_MS ? at : undefined;
}

function offer(channel: Channel | undefined, file: RemoteFile): OfferedFile {
  return {
    name: file.name,
    size: file.size,
    async open() {
      const response = await channel?.fetchFile(file);
      if (!response?.body) throw new Error("The platform sent nothing.");
      const { headers } = response;
      // With its length a file streams to storage. Many turns fetch at once, and a Worker has 128 MB for them all.
      const length = headers.has("content-encoding") ? 0 : Number(headers.get("content-length"));
      return {
        type: file.type ?? headers.get("content-type") ?? undefined,
        body: response.body as ReadableStream<Uint8Array>,
        size: length || undefined,
      };
    },
  };
}

/** Gives the files, or the time at which to try them all again. */
async function fetchFiles(context: Context, run: RunRecord, offered: OfferedFile[]): Promise<Intake | number> {
  let again: number | undefined;
  const intake = await storeWhatFits(context.env.FILES, offered, run.limits, context.now(), (error) => {
    again = whenToFetchAgain(context, run, error);
    return again !== undefined;
  });
  return again ?? intake;
}

function finishPreparing(
  context: Context,
  run: RunRecord,
  { files, rejected: missing }: Intake,
  earlier: EarlierMessage[],
  workspace: WorkspaceRequest | undefined,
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
    unprepared: undefined,
    files,
    workspace: workspace && listedRepo(run.agent.repos, workspace.repo) ? workspace : undefined,
  };
  saveRun(context, ready);
  dispatchIfDue(context, ready);
}

async function passBudgets(context: Context, run: RunRecord, allowances: Allowance[]): Promise<boolean> {
  if (allowances.length === 0) return true;
  const admission = { key: run.id, identity: run.identity, agent: run.agent.id, allowances };
  const verdict = await settle(() => ledgerOf(context.env).admit(admission));
  return context.transact(() => {
    const current = findRun(context, run.id);
    if (current?.phase !== "lined_up") return false;
    if ("refusal" in verdict) {
      feedRefusal(context, run.identity, SallyportError.from(verdict.refusal));
      endRun(context, current, { error: verdict.refusal, artifacts: [], rejectedArtifacts: [] }, "");
      return false;
    }
    addNotices(context, current, verdict.value.warnings);
    const unprepared = current.unprepared && { ...current.unprepared, allowances: [] };
    commitRun(context, { ...current, unprepared, admission: run.id, headroom: verdict.value.headroom });
    return true;
  });
}

async function prepare(context: Context, runId: string): Promise<number | void> {
  const { channels } = await context.deployment();
  const run = findRun(context, runId);
  if (!run?.unprepared || !run.chat || run.phase !== "lined_up") return;
  if (!(await passBudgets(context, run, run.unprepared.allowances))) return;
  const channel = channels.get(run.chat.channel);
  const fetched = await fetchFiles(
    context,
    run,
    run.unprepared.files.map((file) => offer(channel, file)),
  );
  if (typeof fetched === "number") return fetched;
  const [earlier, workspace] = await Promise.allSettled([
    run.unprepared.first ? channel?.earlier?.(run.chat) : undefined,
    run.agent.repos.length > 0 ? channel?.workspace?.(run.chat) : undefined,
  ]);
  context.transact(() => {
    const current = findRun(context, runId);
    if (current?.phase !== "lined_up") return;
    // With no workspace named, the agent would work on its default branch and take that for the pull request.
    if (workspace.status === "rejected") {
      const message = `Nothing was run, as the pull request could not be read: ${messageOf(workspace.reason)}`;
      return abandonRun(context, current, "upstream_error", message);
    }
    if (earlier.status === "rejected") {
      const error = messageOf(earlier.reason);
      log("warn", "could not read the thread", { run_id: runId, error });
      addNotices(context, current, [`The rest of this thread could not be read: ${error}`]);
    }
    const thread = earlier.status === "fulfilled" ? earlier.value : undefined;
    finishPreparing(context, current, fetched, thread ?? [], workspace.value);
  });
}

export function prepareRun(context: Context, runId: string, failures: number): Promise<number | void> {
  return prepare(context, runId).catch((error: unknown) => {
    const run = findRun(context, runId);
    if (run?.phase !== "lined_up" || failures < MAX_FAILURES) throw error;
    log("error", "a turn could not be prepared", { run_id: runId, error: messageOf(error) });
    const message = "Nothing was run, as the message could not be prepared. The gateway's log says why.";
    context.transact(() => abandonRun(context, run, "internal", message));
  });
}

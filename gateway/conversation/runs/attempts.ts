/** What an executor may say about a run. The conversation alone decides which attempt counts. */
import { SallyportError } from "#protocol/errors.ts";
import type { AgentEvent } from "#protocol/events.ts";
import type { Directives, Job, Outcome, Report, StartRequest } from "#protocol/job.ts";
import type { FileInfo } from "#protocol/run.ts";
import { fileKey, uploadId, type StoredFile } from "../../artifacts/keys.ts";
import { byteLength, clip, clipBytes } from "../../text.ts";
import { openApproval } from "../approvals/approvals.ts";
import { answersFor, pendingApprovals } from "../approvals/store.ts";
import type { Context } from "../context.ts";
import { afterStep, stepOf } from "../orchestration/steps.ts";
import { postNotice } from "../outbox/post.ts";
import { noteActivity } from "../outbox/progress.ts";
import { promptFor } from "../sessions/prompt.ts";
import { advanceSession, blobsOf, findSession } from "../sessions/sessions.ts";
import { stopIfOverspending, watchMinutes } from "./budget-stops.ts";
import { commitRun, dispatch, endRun, loseAttempt } from "./lifecycle.ts";
import type { Attempt, Ending, RunRecord } from "./record.ts";
import { findRun, noSuchRun, saveRun } from "./store.ts";
import { appendEvents } from "./transcript.ts";
import { cancelHeard, started, stoppedError, withWaiting } from "./transitions.ts";

const MAX_NOTICES = 5;

/** A job before it is given its token. */
export interface StartedJob extends Omit<Job, "token" | "files"> {
  files: StoredFile[];
  filesExpireAt: number;
}

/** A runner's artifacts lie where its attempt's token put them. An upstream's were stored by us, and have their keys. */
export interface StoredOutcome extends Outcome {
  artifacts: (FileInfo & { key?: string })[];
}

export function failedOutcome(error: SallyportError): StoredOutcome {
  return { error: error.detail, text: "", artifacts: [], rejected_artifacts: [] };
}

/** Asking again with the same offer gives the same attempt, so a lost answer starts nothing twice. */
export function startAttempt(context: Context, runId: string, request: StartRequest): StartedJob {
  const before = findRun(context, runId);
  if (!before) throw noSuchRun();
  const fresh = started(before, request, context.now());
  if (fresh) {
    commitRun(context, fresh);
    watchMinutes(context, fresh);
  }
  const run = fresh ?? before;
  if (run.phase !== "started" || run.attempt?.runner !== request.runner_id || run.attempt.offer !== request.offer) {
    throw new SallyportError("conflict", "This run is not waiting to be started.");
  }
  const session = run.session && findSession(context, run.session.key);
  return {
    run_id: run.id,
    attempt: run.attempts,
    agent: run.agent.id,
    message: run.work ? "" : promptFor(context, run),
    step: stepOf(run),
    model: run.model,
    files: run.work ? [] : run.files,
    session: run.session && { key: run.session.key, saved: session?.saved, undone: session?.undone },
    timeout_ms: run.timeoutMs,
    workspace: run.workspace,
    limits: run.limits,
    filesExpireAt: run.attempt.filesExpireAt,
  };
}

/** What an attempt may read from storage, for as long as it lasts. */
export interface Readable {
  /** The keys of the files sent in. */
  inputKeys: string[];
  /** The session's blobs as it now stands, without those that are kept for `!undo` alone. */
  blobs: string[];
}

export function readableBy(context: Context, runId: string, attempt: number): Readable {
  const run = findRun(context, runId);
  if (run?.phase !== "started" || run.attempts !== attempt)
    throw new SallyportError("conflict", "The attempt is over.");
  const saved = run.session && findSession(context, run.session.key)?.saved;
  return { inputKeys: run.files.map(({ key }) => key), blobs: blobsOf(saved) };
}

function takeEvents(context: Context, run: RunRecord, events: AgentEvent[]): void {
  const kept = events.flatMap((event): AgentEvent[] => {
    if (event.type === "approval") return openApproval(context, run, event);
    if (event.type === "usage") {
      run.usage = { input_tokens: event.input_tokens, output_tokens: event.output_tokens, cost_usd: event.cost_usd };
    }
    if (event.type === "status" && event.notice && event.message && run.notices.length < MAX_NOTICES) {
      run.notices.push(event.message);
    }
    if (event.type === "status" && event.reply && run.chat) postNotice(context, run, run.chat, event.reply);
    if (run.chat) noteActivity(run, event);
    return [event];
  });
  appendEvents(context, run, kept);
}

function fitReply(text: string, maxBytes: number): string {
  if (byteLength(text) <= maxBytes) return text;
  const notice = `\n\n[The reply was cut at ${maxBytes} bytes.]`;
  return clipBytes(text, Math.max(0, maxBytes - notice.length)) + notice;
}

/** The submit's text is told to the chat. Later news only updates its progress message. */
function restAfterStep(context: Context, before: RunRecord, rest: RunRecord, text: string): void {
  const message = clip(text, 1000);
  if (message && message !== before.progress.doing) {
    rest.progress = { ...rest.progress, doing: message };
    appendEvents(context, rest, [{ type: "status", message }]);
    if (!before.work && rest.chat) postNotice(context, rest, rest.chat, message);
  }
  dispatch(context, rest);
}

function takeOutcome(context: Context, run: RunRecord, attempt: Attempt, outcome: StoredOutcome): void {
  const next = run.agent.orchestration ? afterStep(run, outcome, context.now()) : { error: outcome.error };
  if ("rest" in next) return restAfterStep(context, run, next.rest, outcome.text);
  const artifacts = outcome.artifacts.slice(0, run.limits.files).map((file, index) => ({
    ...file,
    key: file.key ?? fileKey(attempt.filesExpireAt, uploadId(run.id, run.attempts, index)),
  }));
  const stopped = next.error?.code === "cancelled" && run.cancelledBy !== undefined;
  const error = stopped ? stoppedError(run) : next.error;
  run.usage = outcome.usage ?? run.usage;
  const advanced = advanceSession(context, run, outcome);
  const ending: Ending = { error, artifacts, rejectedArtifacts: outcome.rejected_artifacts, sandbox: outcome.sandbox };
  if (error && outcome.kept) ending.kept = advanced ? "session" : "artifacts";
  endRun(context, run, ending, fitReply(outcome.text, run.limits.reply_bytes));
}

export function takeReport(context: Context, runId: string, attemptNumber: number, report: Report): Directives {
  const run = findRun(context, runId);
  if (run?.phase !== "started" || run.attempts !== attemptNumber || !run.attempt) return { next: "over", answers: [] };
  const known = run.attempt.reported - report.seq;
  if (known < 0)
    throw new SallyportError("invalid_request", `Events are missing: the next is ${run.attempt.reported}.`);
  const events = report.events.slice(known);
  run.attempt.reported += events.length;
  takeEvents(context, run, events);

  if (report.outcome) {
    takeOutcome(context, run, run.attempt, report.outcome);
    return { next: "over", answers: [] };
  }
  const heard = cancelHeard(run, context.now());
  let current = run;
  if (heard ?? events.some((event) => event.type === "approval")) {
    current = withWaiting(heard ?? run, pendingApprovals(context, run).length > 0, context.now());
    commitRun(context, current);
  } else if (events.length > 0) saveRun(context, run);
  const cancelled = run.cancelledBy !== undefined || stopIfOverspending(context, current, events);
  const stops = cancelled && !run.agent.orchestration;
  return { next: stops ? "cancel" : "continue", answers: answersFor(context, run) };
}

export function appendFromUpstream(
  context: Context,
  runId: string,
  events: AgentEvent[],
  outcome?: StoredOutcome,
): void {
  const run = findRun(context, runId);
  if (!run?.attempt) return;
  takeReport(context, runId, run.attempts, { seq: run.attempt.reported, events, outcome });
  // An approval may have been granted for the session already, and an ended run's call must be stopped.
  if (outcome ?? events.some(({ type }) => type === "approval")) context.effects.record("drive", runId);
}

export type Standing =
  | { phase: "dispatched" | "ended" }
  | { phase: "started"; runner: string; offer: string; deadline: number };

/** Tells a pool what became of a job. `disownedOffer` is one that its runner no longer works on. */
export function reviewRun(context: Context, runId: string, disownedOffer: string | undefined): Standing {
  const before = findRun(context, runId);
  if (before?.phase === "started" && before.attempt?.offer === disownedOffer) loseAttempt(context, before);
  const run = findRun(context, runId);
  if (run?.phase !== "started" || !run.attempt) return { phase: run?.phase === "dispatched" ? "dispatched" : "ended" };
  return { phase: "started", runner: run.attempt.runner, offer: run.attempt.offer, deadline: run.deadline ?? 0 };
}

/** Takes a run from its creation to its end, and records all that each step calls for. */
import { SallyportError, type ErrorCode } from "#protocol/errors.ts";
import type { RunEvent } from "#protocol/events.ts";
import { infoOf } from "../../artifacts/keys.ts";
import { duration } from "../../text.ts";
import { closePendingApprovals } from "../approvals/store.ts";
import type { Context } from "../context.ts";
import { newId, SHARDS_PER_IDENTITY } from "../ids.ts";
import { feedAudit, feedRun } from "../ledger-feed.ts";
import { resting } from "../orchestration/steps.ts";
import { postAnswer } from "../outbox/answer.ts";
import { enterSession } from "../sessions/sessions.ts";
import type { Ending, RunRecord, Turn } from "./record.ts";
import { deleteRun, findRun, hasFewerUnfinished, insertRun, nextInLine, saveRun, saveText } from "./store.ts";
import { addNotices, appendEvents } from "./transcript.ts";
import { cancelAsked, created, dispatched, ended, repeated, statusOf, stoppedError } from "./transitions.ts";
import { withWhatIsLeft } from "./what-is-left.ts";

/** Stores a run whose phase or deadline has changed. */
export function commitRun(context: Context, run: RunRecord): void {
  saveRun(context, run);
  if (run.deadline === undefined) context.effects.drop("deadline", run.id);
  else context.effects.record("deadline", run.id, run.deadline);
  if (run.chat && statusOf(run) === "running") context.effects.record("progress", run.id);
  if (run.children) context.effects.record("stop_children", run.id);
  feedRun(context, run);
}

function checkRoom(context: Context, turn: Turn): void {
  const shared = turn.aside && !turn.chat;
  // One more than may wait, for the turn that is being answered.
  const room = shared ? Math.ceil(turn.limits.queued_runs / SHARDS_PER_IDENTITY) : turn.limits.queued_turns + 1;
  if (hasFewerUnfinished(context, room)) return;
  const message = shared ? "You have too many unfinished runs." : `${room - 1} messages are already waiting here.`;
  throw new SallyportError("queue_full", message);
}

export function createRun(context: Context, turn: Turn, message: string): RunRecord {
  checkRoom(context, turn);
  const run = created(turn, newId("run", turn.conversation), context.now());
  if (!turn.aside) run.session = enterSession(context, turn);
  addNotices(context, run, turn.warnings ?? []);
  insertRun(context, run);
  saveText(context, run.id, "message", message);
  if (run.unprepared) context.effects.record("prepare", run.id);
  if (!dispatchIfDue(context, run)) feedRun(context, run);
  return run;
}

export function dispatch(context: Context, run: RunRecord): void {
  commitRun(context, run);
  context.effects.record("dispatch", run.id, run.work?.nextAt);
}

export function dispatchIfDue(context: Context, run: RunRecord, waitingSince = context.now()): boolean {
  const next = (run.aside || nextInLine(context)?.id === run.id) && dispatched(run, waitingSince);
  if (!next) return false;
  dispatch(context, next);
  return true;
}

export function endRun(context: Context, before: RunRecord, reported: Ending, text: string): void {
  const ending = withWhatIsLeft(before, reported);
  const run = ended(before, ending, context.now());
  if (!run) return;
  const { error } = ending;
  const last: RunEvent = error
    ? { ...error, type: "error", retryable: error.retryable ?? false }
    : { type: "result", text: "" };
  const artifacts = ending.artifacts.map((file): RunEvent => ({ type: "artifact", artifact: infoOf(file) }));
  appendEvents(context, run, [...closePendingApprovals(context, run), ...artifacts, last]);
  saveText(context, run.id, "reply", text);
  commitRun(context, run);
  if (run.headroom) context.effects.drop("out_of_minutes", run.id);
  postAnswer(context, run, text);
  context.effects.record("forget_run", run.id, context.now() + run.limits.run_retention_ms);

  const next = run.aside ? undefined : nextInLine(context);
  // Turns behind one that found no runner have waited for a runner too.
  if (next) dispatchIfDue(context, next, error?.code === "no_runner" ? next.createdAt : context.now());
}

/** Ends a run without word from its executor, which is told afterwards. */
export function abandonRun(context: Context, run: RunRecord, code: ErrorCode, message: string): void {
  abandonWith(context, run, { ...new SallyportError(code, message).detail, retryable: code === "no_runner" });
}

function abandonWith(context: Context, run: RunRecord, error: Ending["error"]): void {
  if (run.phase === "dispatched" || run.phase === "started") context.effects.record("withdraw", run.id);
  endRun(context, run, { error, artifacts: [], rejectedArtifacts: [] }, "");
}

export function cancelRun(context: Context, run: RunRecord, by: string): void {
  if (by !== run.identity && run.phase !== "ended") {
    feedAudit(context, { identity: by, action: "run.stopped", detail: `a run of ${run.identity}`, run_id: run.id });
  }
  if (run.work && run.phase === "dispatched") {
    return dispatch(
      context,
      resting({ ...run, cancelledBy: run.cancelledBy ?? by }, run.work.handle, 0, context.now()),
    );
  }
  if (run.phase !== "started") return abandonWith(context, run, stoppedError({ ...run, cancelledBy: by }));
  const asked = cancelAsked(run, by, context.now());
  if (!asked) return;
  commitRun(context, asked);
  context.effects.record("nudge", run.id);
}

/** The attempt will never report: its runner has disowned it, or its deadline has passed. */
export function loseAttempt(context: Context, run: RunRecord): void {
  if (run.work) return dispatch(context, resting(run, run.work.handle, run.work.failures, context.now()));
  if (run.cancelledBy !== undefined) return abandonWith(context, run, stoppedError(run));
  const again = repeated(run, context.now());
  if (!again) {
    return abandonRun(
      context,
      run,
      "runner_lost",
      "The runner was lost during the run, which may have partly happened.",
    );
  }
  const message = "The runner was lost. Starting again, as this agent is safe to repeat.";
  appendEvents(context, again, [...closePendingApprovals(context, again), { type: "status", message }]);
  dispatch(context, again);
}

export function onDeadline(context: Context, runId: string): void {
  context.transact(() => {
    const run = findRun(context, runId);
    if (run?.deadline === undefined || run.deadline > context.now()) return;
    if (run.phase === "dispatched") {
      const waited = duration(run.limits.runner_wait_ms);
      if (run.work)
        abandonRun(
          context,
          run,
          "runner_lost",
          `No runner came for ${waited} to look at the work (${run.work.handle}), which may go on.`,
        );
      else abandonRun(context, run, "no_runner", `No runner took this job for ${run.agent.id} within ${waited}.`);
    } else if (run.waitingSince === undefined || run.cancelledBy !== undefined) {
      // A waiting run gets a new deadline when its last approval closes.
      loseAttempt(context, run);
    }
  });
}

export function forgetRun(context: Context, runId: string): void {
  context.transact(() => deleteRun(context, runId));
}

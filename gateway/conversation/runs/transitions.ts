/**
 * The life of a run: lined_up → dispatched → started → ended, with a way back from started to dispatched for agents
 * that are safe to repeat. Each step is a compare-and-set: it gives nothing if the run is not in a phase that allows it.
 */
import { SallyportError, type ErrorDetail } from "#protocol/errors.ts";
import type { StartRequest } from "#protocol/job.ts";
import type { RunStatus } from "#protocol/run.ts";
import type { Ending, RunRecord, Turn } from "./record.ts";

const MAX_ATTEMPTS = 3;

/** How long a runner has to hear of a cancel, and then again to save its work and confirm. */
const CANCEL_GRACE_MS = 30_000;

export function created(turn: Turn, id: string, now: number): RunRecord {
  return {
    ...turn,
    id,
    phase: "lined_up",
    createdAt: now,
    attempts: 0,
    transcript: { events: 0, bytes: 0, cut: false },
    notices: [],
    progress: { tail: "" },
    deliveries: [],
  };
}

export function dispatched(run: RunRecord, waitingSince: number): RunRecord | undefined {
  if (run.phase !== "lined_up" || run.unprepared) return undefined;
  return { ...run, phase: "dispatched", deadline: waitingSince + run.limits.runner_wait_ms };
}

export function started(run: RunRecord, request: StartRequest, now: number): RunRecord | undefined {
  if (run.phase !== "dispatched") return undefined;
  const filesExpireAt = now + run.limits.file_retention_ms;
  return {
    ...run,
    phase: "started",
    startedAt: run.startedAt ?? now,
    deadline: now + request.timeout_ms + run.limits.runner_grace_ms,
    attempts: run.attempts + 1,
    attempt: { runner: request.runner_id, offer: request.offer, reported: 0, filesExpireAt },
  };
}

export function cancelAsked(run: RunRecord, by: string, now: number): RunRecord | undefined {
  if (run.phase !== "started" || run.cancelledBy !== undefined) return undefined;
  // An orchestrator's step is left to finish, since only a further step can stop the work.
  if (run.agent.orchestration) return { ...run, cancelledBy: by };
  // A run that waits for a person may be past its deadline, which the wait has yet to move.
  const deadline = Math.min((run.deadline ?? Infinity) + now - (run.waitingSince ?? now), now + CANCEL_GRACE_MS);
  return { ...run, cancelledBy: by, deadline, attempt: run.attempt && { ...run.attempt, cancelUnheardSince: now } };
}

/** How a run that was told to stop ends. */
export function stoppedError({
  cancelledBy,
  spentBudget,
}: Pick<RunRecord, "cancelledBy" | "spentBudget">): ErrorDetail {
  if (spentBudget === undefined) return { code: "cancelled", message: `Stopped by ${cancelledBy}.` };
  const hint = "New messages are refused until the budget's period is over, or an operator raises it.";
  return new SallyportError("over_budget", `${spentBudget} is used up.`, hint).detail;
}

/** The time that a cancel took to reach the runner does not come out of its time to save. */
export function cancelHeard(run: RunRecord, now: number): RunRecord | undefined {
  const since = run.attempt?.cancelUnheardSince;
  if (!run.attempt || since === undefined) return undefined;
  return {
    ...run,
    deadline: (run.deadline ?? now) + now - since,
    attempt: { ...run.attempt, cancelUnheardSince: undefined },
  };
}

/** Time spent waiting for a person moves the deadline by as much. */
export function withWaiting(run: RunRecord, waiting: boolean, now: number): RunRecord {
  if (waiting) return { ...run, waitingSince: run.waitingSince ?? now };
  const waited = run.cancelledBy === undefined ? now - (run.waitingSince ?? now) : 0;
  return { ...run, waitingSince: undefined, deadline: (run.deadline ?? now) + waited };
}

export function repeated(run: RunRecord, now: number): RunRecord | undefined {
  const mayRepeat = run.agent.retry === "safe" && run.attempts < MAX_ATTEMPTS && run.cancelledBy === undefined;
  if (run.phase !== "started" || !mayRepeat) return undefined;
  const deadline = now + run.limits.runner_wait_ms;
  return { ...run, phase: "dispatched", deadline, attempt: undefined, waitingSince: undefined };
}

export function ended(run: RunRecord, ending: Ending, now: number): RunRecord | undefined {
  if (run.phase === "ended") return undefined;
  return { ...run, phase: "ended", endedAt: now, ending, deadline: undefined, waitingSince: undefined };
}

export function statusOf(run: RunRecord): RunStatus {
  if (run.phase === "started") return run.waitingSince === undefined ? "running" : "waiting";
  if (run.phase !== "ended") return run.work ? "running" : "queued";
  const error = run.ending?.error;
  if (!error) return "succeeded";
  return error.code === "cancelled" ? "cancelled" : "failed";
}

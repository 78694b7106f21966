/**
 * An orchestrator's run is a series of attempts: one that submits, then one for each look at its status, and perhaps
 * one that cancels. Between them the run rests, dispatched but holding no runner. Only the first is unsafe to repeat.
 */
import type { ErrorDetail } from "#protocol/errors.ts";
import type { Job, Outcome } from "#protocol/job.ts";
import { duration } from "../../text.ts";
import type { RunRecord } from "../runs/record.ts";
import { stoppedError } from "../runs/transitions.ts";

const MAX_FAILURES_IN_A_ROW = 5;

export function stepOf(run: RunRecord): Job["step"] {
  return run.work && { name: run.work.stopping ? "cancel" : "status", handle: run.work.handle };
}

/** Why the work must be stopped, if it must. */
function reasonToStop(run: RunRecord, now: number): ErrorDetail | undefined {
  if (run.cancelledBy !== undefined) return stoppedError(run);
  const limit = run.agent.orchestration?.work_timeout_ms ?? Infinity;
  if (now < (run.startedAt ?? now) + limit) return undefined;
  return {
    code: "timeout",
    message: `The work did not finish within ${duration(limit)}.`,
    hint: "An operator can raise the agent's `work_timeout_ms`.",
  };
}

export function resting(run: RunRecord, handle: string, failures: number, now: number): RunRecord {
  const stopping = reasonToStop(run, now);
  const nextAt = stopping && failures === 0 ? now : now + (run.agent.orchestration?.status_every_ms ?? 0);
  const work = { handle, failures, nextAt, stopping };
  const deadline = nextAt + run.limits.runner_wait_ms;
  return { ...run, work, deadline, phase: "dispatched", attempt: undefined, waitingSince: undefined };
}

export type AfterStep = { rest: RunRecord } | { error: ErrorDetail | undefined };

export function afterStep(
  run: RunRecord,
  { error, handle }: Pick<Outcome, "error" | "handle">,
  now: number,
): AfterStep {
  const { work } = run;
  if (!error) return handle === undefined ? { error: work?.stopping } : { rest: resting(run, handle, 0, now) };
  // The orchestrator's own word that the work failed is final. A command that merely broke is tried again.
  if (!work || error.code === "upstream_error") return { error };
  if (work.failures + 1 < MAX_FAILURES_IN_A_ROW) return { rest: resting(run, work.handle, work.failures + 1, now) };
  const message = `The ${stepOf(run)?.name} command failed ${MAX_FAILURES_IN_A_ROW} times, and the work (${work.handle}) may go on. ${error.message}`;
  return { error: { ...error, message } };
}

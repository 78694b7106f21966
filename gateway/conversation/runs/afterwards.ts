/** Takes in a run that a Worker has made by itself, so that it is listed, read and billed like any other. */
import type { ErrorDetail } from "#protocol/errors.ts";
import type { AgentEvent } from "#protocol/events.ts";
import type { Usage } from "#protocol/run.ts";
import type { Context } from "../context.ts";
import { endRun } from "./lifecycle.ts";
import type { RunRecord, Turn } from "./record.ts";
import { findRun, insertRun, saveText } from "./store.ts";
import { addNotices, appendEvents } from "./transcript.ts";
import { created } from "./transitions.ts";

export interface FinishedRun {
  id: string;
  turn: Turn;
  message: string;
  startedAt: number;
  endedAt: number;
  events: AgentEvent[];
  text: string;
  usage?: Usage;
  error?: ErrorDetail;
}

export function recordFinished(context: Context, finished: FinishedRun): void {
  const { id, turn, startedAt, usage, error } = finished;
  if (findRun(context, id)) return;
  const run: RunRecord = { ...created(turn, id, startedAt), phase: "started", startedAt, attempts: 1, usage };
  addNotices(context, run, turn.warnings ?? []);
  appendEvents(context, run, finished.events);
  insertRun(context, run);
  saveText(context, id, "message", finished.message);
  endRun(
    { ...context, now: () => finished.endedAt },
    run,
    { error, artifacts: [], rejectedArtifacts: [] },
    finished.text,
  );
}

/** Stops a run that has used all that a budget had left for it. That is a cancel, so the agent's `on_stop` applies. */
import type { AgentEvent } from "#protocol/events.ts";
import type { Headroom } from "../../policy/budgets.ts";
import type { Context } from "../context.ts";
import { cancelRun } from "./lifecycle.ts";
import type { RunRecord } from "./record.ts";
import { findRun } from "./store.ts";

const MINUTE_MS = 60_000;

/** Measured as the ledger will count it. */
function usedBy({ usage, startedAt }: RunRecord, unit: Headroom["unit"], now: number): number {
  if (unit === "run_minutes") return (now - (startedAt ?? now)) / MINUTE_MS;
  return unit === "usd" ? (usage?.cost_usd ?? 0) : (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);
}

/** Gives whether it stopped the run. */
function stopIfSpent(context: Context, run: RunRecord, units: Headroom["unit"][]): boolean {
  if (run.phase === "ended" || run.cancelledBy !== undefined) return false;
  const now = context.now();
  const spent = run.headroom?.find(
    ({ unit, left, until }) => units.includes(unit) && now < until && usedBy(run, unit, now) >= left,
  );
  if (spent) cancelRun(context, { ...run, spentBudget: spent.budget }, run.identity);
  return spent !== undefined;
}

/** Call as an attempt starts. */
export function watchMinutes(context: Context, { id, headroom = [], startedAt = 0 }: RunRecord): void {
  const times = headroom
    .filter(({ unit }) => unit === "run_minutes")
    .map(({ left, until }) => ({ at: startedAt + Math.ceil(left * MINUTE_MS) + 1, until }))
    .flatMap(({ at, until }) => (at < until ? [at] : []));
  if (times.length > 0) context.effects.record("out_of_minutes", id, Math.min(...times));
}

export function onOutOfMinutes(context: Context, runId: string): void {
  context.transact(() => {
    const run = findRun(context, runId);
    if (run) stopIfSpent(context, run, ["run_minutes"]);
  });
}

/**
 * Call once the events are taken and the run is saved. Only an agent that goes on to another tool is stopped: many
 * report their usage just before their answer, which is paid for by then. Gives whether it stopped the run.
 */
export function stopIfOverspending(context: Context, run: RunRecord, events: AgentEvent[]): boolean {
  const sinceUsage = events.slice(events.findLastIndex(({ type }) => type === "usage") + 1);
  const goesOn = sinceUsage.some(
    (event) => event.type === "tool_call" && ["pending", "running"].includes(event.status),
  );
  return goesOn && stopIfSpent(context, run, ["usd", "tokens"]);
}

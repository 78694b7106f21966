/** A run reaches its own children and no other run, and none of them outlasts the attempt that started it. */
import { SallyportError } from "#protocol/errors.ts";
import type { Context } from "../context.ts";
import { cancelRun } from "../runs/lifecycle.ts";
import type { RunRecord } from "../runs/record.ts";
import { findRun, noSuchRun } from "../runs/store.ts";

function isWorking(run: RunRecord, attempt: number): boolean {
  return run.phase === "started" && run.attempts === attempt && run.cancelledBy === undefined;
}

export function liveParent(context: Context, runId: string, attempt: number): RunRecord {
  const run = findRun(context, runId);
  if (!run || !isWorking(run, attempt)) throw new SallyportError("conflict", "The attempt is over.");
  return run;
}

export function childOf(context: Context, runId: string, attempt: number, childId: string): RunRecord {
  const child =
    liveParent(context, runId, attempt).children?.some(({ id }) => id === childId) && findRun(context, childId);
  if (!child) throw noSuchRun();
  return child;
}

export function stopChildren(context: Context, runId: string): void {
  context.transact(() => {
    const parent = findRun(context, runId);
    for (const { id, attempt } of parent?.children ?? []) {
      const child = findRun(context, id);
      if (parent && child && !isWorking(parent, attempt))
        cancelRun(
          context,
          { ...child, spentBudget: child.spentBudget ?? parent.spentBudget },
          parent.cancelledBy ?? parent.identity,
        );
    }
  });
}

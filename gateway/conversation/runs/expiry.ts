/** Deletes runs when their time is up. Neighbours share one effect, so that most runs write no row for it. */
import type { EndedRun } from "../../model/run.ts";
import { HOUR_MS } from "../../time.ts";
import { keepForLedger } from "../ledger-feed.ts";
import type { ConversationStore } from "../schema.ts";
import { keptUntil } from "./rules.ts";
import { deleteRun, positionOf, runsBetween } from "./store.ts";

/** An effect's subject is its first position divided by this, so the number can never change. */
const RUNS_PER_BLOCK = 32;

export function forgetWhenDue(store: ConversationStore, run: EndedRun): void {
  const block = Math.floor(positionOf(store.db, run.id) / RUNS_PER_BLOCK);
  store.effects.recordBy("forget_runs", String(block), keptUntil(run));
}

/** Gives the time at which to look again. A run may stay a hundredth longer, or an hour, so that several go at once. */
export function forgetRuns(store: ConversationStore, block: string): number | undefined {
  const first = Number(block) * RUNS_PER_BLOCK;
  const now = store.now();
  const ended = runsBetween(store.db, first, first + RUNS_PER_BLOCK).filter((run) => run.phase === "ended");
  store.transact(() => {
    for (const run of ended.filter((each) => keptUntil(each) <= now)) {
      keepForLedger(store, run);
      deleteRun(store.db, run.id);
    }
  });
  const later = ended
    .filter((run) => keptUntil(run) > now)
    .map((run) => Math.max(keptUntil(run), now + Math.min(HOUR_MS, run.turn.limits.run_retention_ms / 100)));
  return later.length > 0 ? Math.min(...later) : undefined;
}

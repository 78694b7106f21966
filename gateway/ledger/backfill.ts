/**
 * Brings the runs that an earlier release indexed into search and into the list of conversations. Their rows have no
 * `message`, and get one from their conversations, a few at a time and newest first. So a restart loses nothing.
 */
import { messageOf } from "#protocol/errors.ts";
import { MixedBuilds } from "../durable/builds.ts";
import { records, type Database } from "../durable/database.ts";
import { conversationKeyIn, type Remote, type Settled } from "../durable/rpc.ts";
import type { Store } from "../durable/store.ts";
import { log } from "../log.ts";
import { placeOf, type RunDetails, type RunEntry } from "./entries.ts";
import { saveRuns } from "./runs.ts";

const BATCH = 50;
/** Leaves the ledger's one thread mostly to other work. */
const PAUSE_MS = 200;
/** With backoff, about an hour. Then a conversation that does not answer holds up the rest no longer. */
const MAX_FAILURES = 20;

/** What a conversation provides for this. It leaves out the runs that it no longer keeps. */
export interface RunSource {
  runDetails(ids: string[]): Settled<(RunDetails & { id: string; conversation?: string })[]>;
}

function withoutTexts(db: Database, condition: string, value: string | number): RunEntry[] {
  return records<RunEntry>(
    db,
    `SELECT record FROM runs INDEXED BY runs_without_texts WHERE message IS NULL ${condition}`,
    value,
  );
}

/** Gives the time of the next batch, if there may be one. */
export async function backfill(
  store: Pick<Store<string>, "db" | "transact" | "now">,
  sourceOf: (key: string) => Remote<RunSource>,
  failures: number,
): Promise<number | undefined> {
  const { db } = store;
  const batch = withoutTexts(db, "ORDER BY place DESC LIMIT ?", BATCH);
  async function fill([key, entries]: [string, RunEntry[]]): Promise<void> {
    const found = await sourceOf(key)
      .runDetails(entries.map(({ id }) => id))
      .catch((error: unknown) => {
        if (failures < MAX_FAILURES || error instanceof MixedBuilds) throw error;
        log("warn", "some runs are indexed without their requests", { conversation: key, error: messageOf(error) });
        return [];
      });
    store.transact(() => {
      // A newer entry may have come meanwhile, or the run may have expired.
      for (const entry of entries.flatMap((each) => withoutTexts(db, "AND place = ?", placeOf(each)))) {
        const { conversation, ...details } = found.find(({ id }) => id === entry.id) ?? {};
        const texts = { message: "", reply: entry.view.text };
        saveRuns(db, [{ ...entry, texts, ...details, view: { ...entry.view, conversation } }]);
      }
    });
  }
  const results = await Promise.allSettled([...Map.groupBy(batch, ({ id }) => conversationKeyIn(id))].map(fill));
  for (const result of results) if (result.status === "rejected") throw result.reason;
  return batch.length === BATCH ? store.now() + PAUSE_MS : undefined;
}

/** Following a run as it goes. A follower holds nothing that matters: after a restart it asks again. */
import type { NumberedEvent } from "#protocol/events.ts";
import type { ConversationStore } from "../schema.ts";
import { isOver } from "./rules.ts";
import { eventsAfter, findRun } from "./store.ts";

/** Also how soon a follower notices that its token has been revoked. */
const KEEP_ALIVE_MS = 5000;

/** Gets each batch of events, or an empty one as a sign of life. It answers whether to go on. */
export type Listener = (events: NumberedEvent[]) => Promise<boolean>;

/** Returns when the run has ended or the listener has had enough. With `after` at Infinity, no events are read. */
export async function follow(
  store: ConversationStore,
  runId: string,
  after: number,
  listener: Listener,
): Promise<void> {
  for (let seq = after; ;) {
    const events = seq === Infinity ? [] : eventsAfter(store.db, runId, seq);
    if (events.length === 0) {
      if (isOver(findRun(store.db, runId))) return;
      if (await store.changes.next(runId, KEEP_ALIVE_MS)) continue;
    }
    seq = events.at(-1)?.seq ?? seq;
    if (!(await listener(events))) return;
  }
}

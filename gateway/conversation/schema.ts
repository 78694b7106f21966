import { EFFECTS_TABLE_V1 } from "../durable/effects.ts";
import type { Store } from "../durable/store.ts";
import { toFormat2 } from "./format-2.ts";

/** What a conversation may still have to do. objects/effects.ts has the handler of each kind. */
export type EffectKind =
  | "close_album"
  | "prepare"
  | "dispatch"
  | "drive"
  | "nudge"
  | "withdraw"
  | "deadline"
  | "out_of_minutes"
  | "stop_children"
  | "expire_approvals"
  | "progress"
  | "react"
  | "deliver"
  | "feed_ledger"
  | "announce_pull"
  | "pass_on_events"
  | "tidy_session"
  | "forget_session"
  | "forget_runs"
  /** Only formats before 4 recorded this, for one run. */
  | "forget_run"
  | "forget_delivery"
  | "forget_pull"
  | "forget_keys"
  | "forget_choices"
  | "erase";

/**
 * A conversation's tables, effects and clock. A function that takes it and is not async runs inside its caller's
 * transaction. An async one opens its own, and reads its state again after each await.
 */
export type ConversationStore = Store<EffectKind>;

export const CONVERSATION_MIGRATIONS = [
  `${EFFECTS_TABLE_V1}
   CREATE TABLE dedupe (key TEXT PRIMARY KEY, run_id TEXT, fingerprint TEXT, expires_at INTEGER NOT NULL) WITHOUT ROWID;
   CREATE TABLE albums (id TEXT PRIMARY KEY, identity TEXT NOT NULL, record TEXT NOT NULL) WITHOUT ROWID;

   CREATE TABLE runs (
     position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, lane TEXT, record TEXT NOT NULL
   );
   CREATE INDEX unfinished_runs ON runs (lane, position) WHERE lane IS NOT NULL;
   CREATE TABLE texts (run_id TEXT, role TEXT, text TEXT NOT NULL, PRIMARY KEY (run_id, role));
   CREATE TABLE events (run_id TEXT, last_seq INTEGER, record TEXT NOT NULL, PRIMARY KEY (run_id, last_seq));

   CREATE TABLE sessions (key TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
   CREATE TABLE choices (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
   CREATE TABLE approvals (run_id TEXT, code TEXT, record TEXT NOT NULL, PRIMARY KEY (run_id, code)) WITHOUT ROWID;

   CREATE TABLE outbox (id INTEGER PRIMARY KEY, lane TEXT NOT NULL, record TEXT NOT NULL, markdown TEXT NOT NULL);
   CREATE TABLE failed_deliveries (id TEXT PRIMARY KEY, record TEXT NOT NULL, markdown TEXT NOT NULL);
   CREATE TABLE sent_parts (id TEXT PRIMARY KEY, record TEXT NOT NULL);
   CREATE TABLE ledger_feed (key TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;`,
  toFormat2,
  `CREATE TABLE followed_pulls (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
   CREATE TABLE pull_events (id INTEGER PRIMARY KEY, topic TEXT, due_at INTEGER NOT NULL, record TEXT NOT NULL);`,
  // Fewer rows for a run. What `texts` and `events` hold already stays there, and is still read.
  `ALTER TABLE runs ADD COLUMN message TEXT;
   ALTER TABLE runs ADD COLUMN reply TEXT;
   CREATE TABLE event_batches (id INTEGER PRIMARY KEY, record TEXT NOT NULL);`,
];

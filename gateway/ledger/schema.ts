import { EFFECTS_TABLE_V1 } from "../durable/effects.ts";

/** `place` is a row's time and id, which orders a list and serves as its cursor. */
export const LEDGER_MIGRATIONS = [
  `${EFFECTS_TABLE_V1}
   CREATE TABLE runs (
     place TEXT PRIMARY KEY, identity TEXT NOT NULL, agent TEXT NOT NULL, status TEXT NOT NULL, forget_at INTEGER,
     record TEXT NOT NULL
   );
   CREATE INDEX runs_by_identity ON runs (identity, place);
   CREATE INDEX waiting_runs ON runs (place) WHERE status = 'waiting';
   CREATE INDEX runs_by_expiry ON runs (forget_at) WHERE forget_at IS NOT NULL;
   CREATE TABLE deliveries (id TEXT PRIMARY KEY, place TEXT NOT NULL, forget_at INTEGER NOT NULL, record TEXT NOT NULL);
   CREATE INDEX deliveries_by_place ON deliveries (place);`,
];

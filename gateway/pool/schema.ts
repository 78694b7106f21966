import { EFFECTS_TABLE_V1 } from "../durable/effects.ts";

export const POOL_MIGRATIONS = [
  `${EFFECTS_TABLE_V1}
   CREATE TABLE runners (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
   CREATE TABLE jobs (
     run_id TEXT PRIMARY KEY, attempt INTEGER NOT NULL, agent TEXT NOT NULL, identity TEXT NOT NULL, session TEXT,
     rank INTEGER NOT NULL, queued_at INTEGER NOT NULL, runner TEXT, offer TEXT, disowned INTEGER NOT NULL DEFAULT 0,
     depth INTEGER NOT NULL
   ) WITHOUT ROWID;
   CREATE INDEX queued_jobs ON jobs (depth, agent, rank, queued_at) WHERE runner IS NULL;
   CREATE INDEX offered_jobs ON jobs (runner) WHERE runner IS NOT NULL;
   CREATE INDEX jobs_by_identity ON jobs (identity, rank);
   CREATE TABLE service (rank INTEGER NOT NULL);
   INSERT INTO service VALUES (0);`,
  `ALTER TABLE jobs ADD COLUMN silent INTEGER NOT NULL DEFAULT 0;
   CREATE TABLE unserved (depth INTEGER, agent TEXT, PRIMARY KEY (depth, agent)) WITHOUT ROWID;
   UPDATE effects SET id = 'roll_call:' WHERE id = 'offer_jobs:';`,
  `CREATE TABLE pending_drains (runner TEXT PRIMARY KEY) WITHOUT ROWID;
   CREATE TABLE relayed_runs (agent TEXT, run_id TEXT, PRIMARY KEY (agent, run_id)) WITHOUT ROWID;`,
  `DROP INDEX jobs_by_identity;
   CREATE INDEX queued_by_identity ON jobs (identity, rank) WHERE runner IS NULL;`,
];

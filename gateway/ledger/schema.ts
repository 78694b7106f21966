import { EFFECTS_TABLE_V1 } from "../durable/effects.ts";

/** `place` is a row's time and id, which orders a list and serves as its cursor. */
export const LEDGER_MIGRATIONS = [
  `${EFFECTS_TABLE_V1}
   CREATE TABLE runs (
     place TEXT PRIMARY KEY, identity TEXT NOT NULL, agent TEXT NOT NULL, status TEXT NOT NULL, forget_at INTEGER,
     record TEXT NOT NULL
   );
   CREATE INDEX runs_by_identity ON runs (identity, place);
   CREATE INDEX runs_by_agent ON runs (agent, place);
   CREATE INDEX runs_by_status ON runs (status, place);
   CREATE INDEX runs_by_expiry ON runs (forget_at) WHERE forget_at IS NOT NULL;
   CREATE TABLE deliveries (id TEXT PRIMARY KEY, place TEXT NOT NULL, forget_at INTEGER NOT NULL, record TEXT NOT NULL);
   CREATE INDEX deliveries_by_place ON deliveries (place);
   CREATE TABLE audit (
     id TEXT PRIMARY KEY, place TEXT NOT NULL, refusal INTEGER, forget_at INTEGER NOT NULL, record TEXT NOT NULL
   ) WITHOUT ROWID;
   CREATE INDEX audit_by_place ON audit (place);
   CREATE INDEX audit_by_expiry ON audit (forget_at);
   CREATE INDEX audit_refusals ON audit (refusal) WHERE refusal IS NOT NULL;
   CREATE TABLE spend (
     day TEXT, identity TEXT, agent TEXT, runs INTEGER, input_tokens INTEGER, output_tokens INTEGER, cost_usd REAL,
     run_ms INTEGER, PRIMARY KEY (day, identity, agent)
   ) WITHOUT ROWID;
   CREATE TABLE totals (
     agent TEXT, status TEXT, runs INTEGER, input_tokens INTEGER, output_tokens INTEGER, cost_usd REAL, run_ms INTEGER,
     PRIMARY KEY (agent, status)
   ) WITHOUT ROWID;
   CREATE TABLE admissions (
     key TEXT PRIMARY KEY, identity TEXT NOT NULL, agent TEXT NOT NULL, at INTEGER NOT NULL, state TEXT NOT NULL,
     heard_by INTEGER NOT NULL
   ) WITHOUT ROWID;`,
  `CREATE INDEX unheard_admissions ON admissions (heard_by) WHERE state = 'admitted';
   CREATE TABLE requests (
     second INTEGER, identity TEXT, agent TEXT, count INTEGER NOT NULL, last_at INTEGER NOT NULL,
     PRIMARY KEY (second, identity, agent)
   ) WITHOUT ROWID;
   INSERT INTO requests SELECT CAST(at / 1000 AS INTEGER), identity, agent, count(*), max(at) FROM admissions GROUP BY 1, 2, 3;
   CREATE TABLE unfinished (identity TEXT, agent TEXT, runs INTEGER NOT NULL, PRIMARY KEY (identity, agent)) WITHOUT ROWID;
   INSERT INTO unfinished SELECT identity, agent, count(*) FROM admissions WHERE state = 'running' GROUP BY 1, 2;
   DELETE FROM admissions WHERE state = 'ended';
   CREATE TABLE uploads (
     identity TEXT PRIMARY KEY, bytes INTEGER NOT NULL, forget_at INTEGER NOT NULL
   ) WITHOUT ROWID;
   ALTER TABLE totals ADD COLUMN forget_at INTEGER;
   UPDATE totals SET forget_at = (SELECT max(forget_at) FROM audit);`,
  // Each counter also says where its runs came from, and their senders' groups. `''` is nowhere, or unknown.
  `ALTER TABLE spend RENAME TO old_spend;
   CREATE TABLE spend (
     day TEXT, identity TEXT, agent TEXT, channel TEXT, chat TEXT, groups TEXT, repo TEXT, runs INTEGER,
     input_tokens INTEGER, output_tokens INTEGER, cost_usd REAL, run_ms INTEGER, estimated_usd REAL, unpriced_runs INTEGER,
     PRIMARY KEY (day, identity, agent, channel, chat, groups, repo)
   ) WITHOUT ROWID;
   INSERT INTO spend
     SELECT day, identity, agent, '', '', '[]', '', runs, input_tokens, output_tokens, cost_usd, run_ms, 0, 0 FROM old_spend;
   DROP TABLE old_spend;
   ALTER TABLE requests RENAME TO old_requests;
   CREATE TABLE requests (
     second INTEGER, identity TEXT, agent TEXT, channel TEXT, chat TEXT, groups TEXT, count INTEGER NOT NULL,
     last_at INTEGER NOT NULL, PRIMARY KEY (second, identity, agent, channel, chat, groups)
   ) WITHOUT ROWID;
   INSERT INTO requests SELECT second, identity, agent, '', '', '[]', count, last_at FROM old_requests;
   DROP TABLE old_requests;
   ALTER TABLE unfinished RENAME TO old_unfinished;
   CREATE TABLE unfinished (
     identity TEXT, agent TEXT, channel TEXT, chat TEXT, groups TEXT, runs INTEGER NOT NULL,
     PRIMARY KEY (identity, agent, channel, chat, groups)
   ) WITHOUT ROWID;
   INSERT INTO unfinished SELECT identity, agent, '', '', '[]', runs FROM old_unfinished;
   DROP TABLE old_unfinished;
   ALTER TABLE admissions ADD COLUMN channel TEXT NOT NULL DEFAULT '';
   ALTER TABLE admissions ADD COLUMN chat TEXT NOT NULL DEFAULT '';
   ALTER TABLE admissions ADD COLUMN groups TEXT NOT NULL DEFAULT '[]';`,
  // Search, conversations and the operators' lists. `doc` is a run's rowid in `run_terms`, which keeps no copy of what it
  // indexes. A failed part's id begins with the 48 characters of its message's.
  `ALTER TABLE runs ADD COLUMN doc INTEGER;
   ALTER TABLE runs ADD COLUMN message TEXT;
   ALTER TABLE runs ADD COLUMN reply TEXT;
   CREATE INDEX runs_without_texts ON runs (place) WHERE message IS NULL;
   INSERT INTO effects SELECT 'backfill:', 0, 0, 0 FROM runs LIMIT 1;
   CREATE VIRTUAL TABLE run_terms USING fts5(terms, content = '', contentless_delete = 1, tokenize = 'ascii');
   CREATE TABLE conversations (
     id TEXT, identity TEXT, agent TEXT, place TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (id, identity, agent)
   ) WITHOUT ROWID;
   CREATE INDEX conversations_by_identity ON conversations (identity, place);
   CREATE INDEX conversations_by_place ON conversations (place);
   CREATE TABLE undelivered (id TEXT PRIMARY KEY, place TEXT NOT NULL, forget_at INTEGER NOT NULL, record TEXT NOT NULL);
   CREATE INDEX undelivered_by_place ON undelivered (place);
   INSERT INTO undelivered
     SELECT message, min(record ->> 'at') || '_' || message, max(forget_at), '"' || message || '"'
     FROM (SELECT substr(id, 1, 48) AS message, forget_at, record FROM deliveries) GROUP BY message;
   CREATE TABLE pools (name TEXT PRIMARY KEY, joined_at INTEGER NOT NULL) WITHOUT ROWID;
   CREATE INDEX audit_by_identity ON audit (record ->> 'identity', place);
   CREATE INDEX audit_by_kind ON audit (substr(record ->> 'action', 1, instr((record ->> 'action') || '.', '.') - 1), place);`,
  // The full-text index has each ended run's sender, agent and status, so only unfinished runs need these.
  `DROP INDEX runs_by_identity;
   DROP INDEX runs_by_agent;
   DROP INDEX runs_by_status;
   CREATE INDEX unfinished_by_identity ON runs (identity, place) WHERE forget_at IS NULL;
   CREATE INDEX unfinished_by_agent ON runs (agent, place) WHERE forget_at IS NULL;
   CREATE INDEX unfinished_by_status ON runs (status, place) WHERE forget_at IS NULL;`,
];

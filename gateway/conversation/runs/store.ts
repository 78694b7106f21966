import { SallyportError } from "#protocol/errors.ts";
import type { NumberedEvent, RunEvent } from "#protocol/events.ts";
import { mayReadRun, ownsRun, type Caller } from "#protocol/policy/caller.ts";
import type { Usage } from "#protocol/run.ts";
import { records, type Database } from "../../durable/database.ts";
import type { Run } from "../../model/run.ts";

/** The texts of a run lie in rows of their own, so that saving a record does not write them again. */
export type TextRole = "message" | "opening" | "preamble" | "quotes" | `heard ${string}` | "reply" | `posted ${string}`;

/** A message or a reply up to this long is kept in the run's own row instead, where it costs no further write. */
const INLINE_CHARS = 2000;

function laneOf(run: Run): string | null {
  if (run.phase === "ended") return null;
  if (!run.turn.aside) return "turns";
  // Asides have no line, so a message to one waits in a lane that is named after it.
  return run.phase === "lined_up" && run.behind ? run.behind : "aside";
}

/** Gives the text if it belongs in the run's row, and otherwise stores it. */
function inline(db: Database, runId: string, role: "message" | "reply", text: string): string | null {
  if (text.length <= INLINE_CHARS) return text || null;
  saveText(db, runId, role, text);
  return null;
}

export function insertRun(db: Database, run: Run, message = "", reply = ""): void {
  db.run(
    "INSERT INTO runs (id, lane, record, message, reply) VALUES (?, ?, ?, ?, ?)",
    run.id,
    laneOf(run),
    JSON.stringify(run),
    inline(db, run.id, "message", message),
    inline(db, run.id, "reply", reply),
  );
}

/** `reply` is given as the run ends. */
export function saveRun(db: Database, before: Run, run: Run, reply = ""): void {
  const [lane, record] = [laneOf(run), JSON.stringify(run)];
  // Naming the lane would write its index too.
  if (lane === laneOf(before)) return db.run("UPDATE runs SET record = ? WHERE id = ?", record, run.id);
  const query = "UPDATE runs SET lane = ?, record = ?, reply = ? WHERE id = ?";
  db.run(query, lane, record, inline(db, run.id, "reply", reply), run.id);
}

export function findRun(db: Database, id: string): Run | undefined {
  return records<Run>(db, "SELECT record FROM runs WHERE id = ?", id)[0];
}

export function noSuchRun(): SallyportError {
  return new SallyportError("not_found", "There is no such run.");
}

/** Another's run looks the same as one that does not exist. */
export function ownRun(db: Database, caller: Caller, id: string): Run {
  const run = findRun(db, id);
  if (!run || !ownsRun(caller, run.turn.identity, run.turn.agent.id)) throw noSuchRun();
  return run;
}

/** As `ownRun`, for reading only, which an auditor may do too. */
export function readableRun(db: Database, caller: Caller, id: string): Run {
  const run = findRun(db, id);
  if (!run || !mayReadRun(caller, run.turn.identity, run.turn.agent.id)) throw noSuchRun();
  return run;
}

export function nextInLine(db: Database): Run | undefined {
  const query = "SELECT record FROM runs WHERE lane = 'turns' ORDER BY position LIMIT 1";
  const row = db.cached<{ record: string }>("runs", query);
  return row && (JSON.parse(row.record) as Run);
}

/** The runs that wait for this one, oldest first. */
export function runsBehind(db: Database, run: Run): Run[] {
  if (run.turn.aside) return records<Run>(db, "SELECT record FROM runs WHERE lane = ? ORDER BY position", run.id);
  const query = "SELECT record FROM runs WHERE lane = 'turns' AND position > ? ORDER BY position";
  return records<Run>(db, query, positionOf(db, run.id));
}

export function unfinishedRuns(db: Database): Run[] {
  return records<Run>(
    db,
    "SELECT record FROM runs INDEXED BY unfinished_runs WHERE lane IS NOT NULL ORDER BY position",
  );
}

function countUnfinished(db: Database): number {
  return db.first<{ count: number }>("SELECT count(*) AS count FROM runs WHERE lane IS NOT NULL")?.count ?? 0;
}

const oldestIn = (lane: string): string =>
  `coalesce((SELECT position FROM runs WHERE lane = '${lane}' ORDER BY position LIMIT 1), seq + 1)`;
const UNFINISHED_SPAN = `SELECT seq + 1 - min(${oldestIn("turns")}, ${oldestIn("aside")}) AS span FROM sqlite_sequence WHERE name = 'runs'`;

/** Counting reads a row for each, so it is left out while the oldest of them is among the last `count` runs. */
export function hasFewerUnfinished(db: Database, count: number): boolean {
  const span = db.first<{ span: number }>(UNFINISHED_SPAN)?.span ?? 0;
  return span < count || countUnfinished(db) < count;
}

/** The latest runs before `position`, newest first. */
export function runsBefore(db: Database, position: number, count: number): { position: number; run: Run }[] {
  return db
    .all<{ position: number; record: string }>(
      "SELECT position, record FROM runs WHERE position < ? ORDER BY position DESC LIMIT ?",
      position,
      count,
    )
    .map((row) => ({ position: row.position, run: JSON.parse(row.record) as Run }));
}

export function positionOf(db: Database, id: string): number {
  return db.first<{ position: number }>("SELECT position FROM runs WHERE id = ?", id)?.position ?? 0;
}

/** It never falls, even when old runs are forgotten. */
export function lastPosition(db: Database): number {
  return db.first<{ seq: number }>("SELECT seq FROM sqlite_sequence WHERE name = 'runs'")?.seq ?? 0;
}

export function saveText(db: Database, runId: string, role: TextRole, text: string): void {
  if (text) db.run("INSERT OR REPLACE INTO texts VALUES (?, ?, ?)", runId, role, text);
}

/**
 * SQL for a text of the run `?1`, from SQL for its role and for its place in the run's row. A row in `texts` comes first,
 * since a message may be saved again once it has been prepared.
 */
function textSql(role: string, inRow: string): string {
  return `coalesce((SELECT text FROM texts WHERE run_id = ?1 AND role = ${role}), ${inRow}, '')`;
}

export function textOf(db: Database, runId: string, role: TextRole): string {
  const inRow = role === "message" || role === "reply" ? `(SELECT ${role} FROM runs WHERE id = ?1)` : "NULL";
  return db.first<{ text: string }>(`SELECT ${textSql("?2", inRow)} AS text`, runId, role)?.text ?? "";
}

const RUN_WITH_TEXTS = `SELECT record, ${textSql("'message'", "message")} AS message, ${textSql("'reply'", "reply")} AS reply
  FROM runs WHERE id = ?1`;

export interface StoredRun {
  run: Run;
  /** The length of its record. */
  chars: number;
  message: string;
  reply: string;
}

/** `findRun`, and `textOf` for its message and its reply, in one statement. */
export function findRunWithTexts(db: Database, id: string): StoredRun | undefined {
  const row = db.first<Record<"record" | "message" | "reply", string>>(RUN_WITH_TEXTS, id);
  return (
    row && { run: JSON.parse(row.record) as Run, chars: row.record.length, message: row.message, reply: row.reply }
  );
}

/** A batch's id is its run's position and then 32 bits for its last event's number, so the table needs no index. */
const FIRST_BATCH_ID = "(SELECT position << 32 FROM runs WHERE id = ?1)";
const MAX_SEQ = 2 ** 32 - 1;
const BATCHES_AFTER = `event_batches WHERE id > ${FIRST_BATCH_ID} | ?2 AND id <= ${FIRST_BATCH_ID} | ${MAX_SEQ}`;

export function deleteRun(db: Database, id: string): void {
  db.run(`DELETE FROM ${BATCHES_AFTER}`, id, 0);
  for (const table of ["texts", "events", "approvals", "progress_notes", "upstream_calls"])
    db.run(`DELETE FROM ${table} WHERE run_id = ?`, id);
  db.run("DELETE FROM runs WHERE id = ?", id);
}

/** The runs whose positions lie from `first` to just before `end`. */
export function runsBetween(db: Database, first: number, end: number): Run[] {
  return records<Run>(db, "SELECT record FROM runs WHERE position >= ? AND position < ?", first, end);
}

/** `estimated` and `unpriced` count runs. */
export type UsageTotals = Pick<Usage, "input_tokens" | "output_tokens" | "cost_usd"> &
  Record<"runs" | "estimated" | "unpriced", number>;

export function usageOf(db: Database, identity: string): UsageTotals {
  const totals = db.first<UsageTotals>(
    `SELECT count(*) AS runs, total(record ->> '$.usage.input_tokens') AS input_tokens,
       total(record ->> '$.usage.output_tokens') AS output_tokens, sum(record ->> '$.usage.cost_usd') AS cost_usd,
       total(record ->> '$.usage.estimated') AS estimated, count(record ->> '$.usage.unpriced') AS unpriced
     FROM runs WHERE record ->> '$.turn.identity' = ? AND record ->> 'joined' IS NULL`,
    identity,
  );
  return totals ?? { runs: 0, input_tokens: 0, output_tokens: 0, cost_usd: null, estimated: 0, unpriced: 0 };
}

const ROWS_PER_READ = 8;

export function saveEvents(db: Database, runId: string, lastSeq: number, json: string): void {
  db.run(`INSERT INTO event_batches VALUES (${FIRST_BATCH_ID} | ?2, ?3)`, runId, lastSeq, json);
}

/** The next few events after `seq`. The reply is stored once, so a `result` gets its text here. */
export function eventsAfter(db: Database, runId: string, seq: number): NumberedEvent[] {
  const read = (query: string): { last_seq: number; record: string }[] =>
    db.all(`${query} LIMIT ${ROWS_PER_READ}`, runId, Math.min(seq, MAX_SEQ));
  // Formats before 4 kept batches in `events`. A run that was under way at the upgrade has its first ones there.
  const earlier = read("SELECT last_seq, record FROM events WHERE run_id = ?1 AND last_seq > ?2 ORDER BY last_seq");
  const rows =
    earlier.length > 0 ? earlier : read(`SELECT id & ${MAX_SEQ} AS last_seq, record FROM ${BATCHES_AFTER} ORDER BY id`);
  return rows
    .flatMap((row) => {
      const batch = JSON.parse(row.record) as RunEvent[];
      return batch.map((event, index): NumberedEvent => ({ ...event, seq: row.last_seq - batch.length + index + 1 }));
    })
    .filter((event) => event.seq > seq)
    .map((event) => (event.type === "result" ? { ...event, text: textOf(db, runId, "reply") } : event));
}

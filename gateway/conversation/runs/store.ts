import { SallyportError } from "#protocol/errors.ts";
import type { Usage } from "#protocol/run.ts";
import { records } from "../../durable/database.ts";
import { ownsRun, type Caller } from "#protocol/policy/caller.ts";
import type { Context } from "../context.ts";
import type { RunRecord } from "./record.ts";

/** The long texts of a run lie in rows of their own, so that saving a record does not write them again. */
export type TextRole = "message" | "opening" | "preamble" | "reply";

function laneOf(run: RunRecord): string | null {
  if (run.phase === "ended") return null;
  return run.aside ? "aside" : "turns";
}

export function insertRun({ db }: Context, run: RunRecord): void {
  db.run("INSERT INTO runs (id, lane, record) VALUES (?, ?, ?)", run.id, laneOf(run), JSON.stringify(run));
}

export function saveRun(context: Context, run: RunRecord): void {
  context.db.run("UPDATE runs SET lane = ?, record = ? WHERE id = ?", laneOf(run), JSON.stringify(run), run.id);
  context.changed(run.id);
}

export function findRun({ db }: Context, id: string): RunRecord | undefined {
  return records<RunRecord>(db, "SELECT record FROM runs WHERE id = ?", id)[0];
}

export function noSuchRun(): SallyportError {
  return new SallyportError("not_found", "There is no such run.");
}

/** Another's run looks the same as one that does not exist. */
export function ownRun(context: Context, caller: Caller, id: string): RunRecord {
  const run = findRun(context, id);
  if (!run || !ownsRun(caller, run.identity, run.agent.id)) throw noSuchRun();
  return run;
}

export function nextInLine({ db }: Context): RunRecord | undefined {
  return records<RunRecord>(db, "SELECT record FROM runs WHERE lane = 'turns' ORDER BY position LIMIT 1")[0];
}

export function unfinishedRuns({ db }: Context): RunRecord[] {
  return records<RunRecord>(
    db,
    "SELECT record FROM runs INDEXED BY unfinished_runs WHERE lane IS NOT NULL ORDER BY position",
  );
}

function countUnfinished({ db }: Context): number {
  return db.first<{ count: number }>("SELECT count(*) AS count FROM runs WHERE lane IS NOT NULL")?.count ?? 0;
}

/** Counting reads a row for each, so it is left out while the oldest of them is among the last `count` runs. */
export function hasFewerUnfinished(context: Context, count: number): boolean {
  const oldestIn = (lane: string): number =>
    context.db.first<{ position: number }>("SELECT position FROM runs WHERE lane = ? ORDER BY position LIMIT 1", lane)
      ?.position ?? Infinity;
  const span = lastPosition(context) + 1 - Math.min(oldestIn("turns"), oldestIn("aside"));
  return span < count || countUnfinished(context) < count;
}

/** The latest runs before `position`, newest first. */
export function runsBefore({ db }: Context, position: number, count: number): { position: number; run: RunRecord }[] {
  return db
    .all<{ position: number; record: string }>(
      "SELECT position, record FROM runs WHERE position < ? ORDER BY position DESC LIMIT ?",
      position,
      count,
    )
    .map((row) => ({ position: row.position, run: JSON.parse(row.record) as RunRecord }));
}

export function positionOf({ db }: Context, id: string): number {
  return db.first<{ position: number }>("SELECT position FROM runs WHERE id = ?", id)?.position ?? 0;
}

/** It never falls, even when old runs are forgotten. */
export function lastPosition({ db }: Context): number {
  return db.first<{ seq: number }>("SELECT seq FROM sqlite_sequence WHERE name = 'runs'")?.seq ?? 0;
}

export function saveText({ db }: Context, runId: string, role: TextRole, text: string): void {
  if (text) db.run("INSERT OR REPLACE INTO texts VALUES (?, ?, ?)", runId, role, text);
}

export function textOf({ db }: Context, runId: string, role: TextRole): string {
  return db.first<{ text: string }>("SELECT text FROM texts WHERE run_id = ? AND role = ?", runId, role)?.text ?? "";
}

export function deleteRun({ db }: Context, id: string): void {
  for (const table of ["texts", "events", "approvals"]) db.run(`DELETE FROM ${table} WHERE run_id = ?`, id);
  db.run("DELETE FROM runs WHERE id = ?", id);
}

export function usageOf({ db }: Context, identity: string): Usage & { runs: number } {
  const totals = db.first<Usage & { runs: number }>(
    `SELECT count(*) AS runs, total(record ->> '$.usage.input_tokens') AS input_tokens,
       total(record ->> '$.usage.output_tokens') AS output_tokens, sum(record ->> '$.usage.cost_usd') AS cost_usd
     FROM runs WHERE record ->> 'identity' = ?`,
    identity,
  );
  return totals ?? { runs: 0, input_tokens: 0, output_tokens: 0, cost_usd: null };
}

/**
 * The migration to format 2. A run was one flat record, and is now a union by phase that holds its turn. Its progress
 * message and its call to an upstream move to tables of their own. It uses none of today's types, which will change.
 */
import type { Database } from "../durable/database.ts";

type Fields = Record<string, unknown>;

interface FlatRun extends Fields {
  id: string;
  phase: string;
  attempts: number;
  attempt?: Fields;
  progress: Fields;
}

const TURN = `conversation identity tokenScope lineage source origin configVersion limits agent rule selectionReason
  aside sessionName model timeoutMs modelFields metadata chat deliver`;
const EVERY_PHASE = "id createdAt session files workspace attempts startedAt children usage transcript notices";
/** The default of `limits.session_retention_ms`. A migration has no config to ask. */
const CHOICES_KEPT_MS = 30 * 86_400_000;

function pick(record: Fields, names: string): Fields {
  return Object.fromEntries(names.split(/\s+/).map((name) => [name, record[name]]));
}

function pendingApprovals(db: Database, runId: string): Fields[] {
  const query = "SELECT record FROM approvals WHERE run_id = ? AND record ->> 'state' = 'pending'";
  return db.all<{ record: string }>(query, runId).map(({ record }) => {
    const approval = pick(JSON.parse(record) as Fields, "id kind subject title state code");
    return { ...approval, type: "approval", subject: String(approval.subject).slice(0, 1000).toWellFormed() };
  });
}

function ofPhase(db: Database, run: FlatRun): Fields {
  const { phase, attempt, unprepared, waitingSince: since } = run;
  if (phase === "lined_up") return unprepared ? { phase: "preparing", todo: unprepared } : { phase };
  if (phase === "dispatched") return pick(run, "phase deadline work toldNoRunner");
  if (phase === "ended") return { ...pick(run, "phase endedAt ending deliveries undone"), runner: attempt?.runner };
  const waiting = since && { since, approvals: pendingApprovals(db, run.id) };
  return { ...pick(run, "phase deadline work"), attempt: { ...attempt, upstream: undefined }, waiting };
}

function upgrade(db: Database, run: FlatRun): Fields {
  const { doing, tail, ...note } = run.progress;
  const upstream = run.attempt?.upstream;
  if (note.shownAt) db.run("INSERT INTO progress_notes VALUES (?, ?)", run.id, JSON.stringify(note));
  if (upstream) db.run("INSERT INTO upstream_calls VALUES (?, ?, ?)", run.id, run.attempts, JSON.stringify(upstream));
  return {
    ...pick(run, EVERY_PHASE),
    ...ofPhase(db, run),
    turn: pick(run, TURN),
    budget: run.admission && { key: run.admission, headroom: run.headroom ?? [] },
    stop: run.cancelledBy && { by: run.cancelledBy, budget: run.spentBudget },
    activity: { doing, tail },
  };
}

/** Not in SQL, whose JSON functions refuse the deeply nested metadata that format 1 may hold. */
export function toFormat2(db: Database): void {
  db.run(`CREATE TABLE progress_notes (run_id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE upstream_calls (run_id TEXT PRIMARY KEY, attempt INTEGER NOT NULL, record TEXT NOT NULL) WITHOUT ROWID`);
  // In format 1 a choice kept its conversation from being erased. Now only this effect does.
  if (db.first("SELECT 1 FROM choices LIMIT 1"))
    db.run("INSERT OR IGNORE INTO effects VALUES ('forget_choices:', ?, 0, 0)", Date.now() + CHOICES_KEPT_MS);
  const query = "SELECT position, record FROM runs WHERE position > ? ORDER BY position LIMIT 1";
  const after = (position: number): { position: number; record: string } | undefined => db.first(query, position);
  for (let row = after(0); row; row = after(row.position)) {
    const record = JSON.stringify(upgrade(db, JSON.parse(row.record) as FlatRun));
    db.run("UPDATE runs SET record = ? WHERE position = ?", record, row.position);
  }
}

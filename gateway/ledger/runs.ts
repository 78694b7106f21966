/** The index of runs. */
import type { ApprovalList } from "#protocol/approval.ts";
import { mayApprove, mayReadRun, readsEverything, type Caller } from "#protocol/policy/caller.ts";
import type { RunStatus } from "#protocol/run.ts";
import type { Database } from "../durable/database.ts";
import { log } from "../log.ts";
import type { ListedRunView } from "../model/run.ts";
import { trackAdmission } from "./admissions.ts";
import { trackConversations, untrackConversation } from "./conversations.ts";
import { listedView, placeOf, type RunEntry } from "./entries.ts";
import { pageOf, type Filter, type Page, type PageRequest } from "./page.ts";
import { addToIndex, findRuns, removeFromIndex, type Filters } from "./search.ts";
import { addSpend, addToTotals } from "./spend.ts";
import { parseQuery } from "./words.ts";

const FORGOTTEN_AT_ONCE = 500;
const MAX_WAITING_RUNS = 200;

export interface RunQuery extends PageRequest {
  agent?: string;
  identity?: string;
  /** Whom `identity` stands for, unless someone of just that name has runs. */
  identitiesLike?: string[];
  status?: RunStatus;
  q?: string;
}

function countEnded(db: Database, entries: RunEntry[]): void {
  addSpend(db, entries);
  addToTotals(db, entries);
  for (const { id, agent, identity, status, error } of entries.map(({ view }) => view))
    if (status === "failed") log("warn", "a run failed", { run_id: id, agent, identity, error: error?.code });
}

function saveRun(db: Database, { texts, ...entry }: RunEntry, doc: number | undefined): void {
  const { view, forgetAt } = entry;
  db.run(
    `INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET status = excluded.status,
       forget_at = excluded.forget_at, record = excluded.record, doc = excluded.doc, message = excluded.message,
       reply = excluded.reply`,
    placeOf(entry),
    view.identity,
    view.agent,
    view.status,
    forgetAt ?? null,
    JSON.stringify(entry),
    doc ?? null,
    texts?.message ?? null,
    texts?.reply ?? null,
  );
}

/** Writes the runs' rows, and what search and the list of conversations keep of them. */
export function saveRuns(db: Database, entries: RunEntry[]): void {
  const docs = addToIndex(db, entries);
  for (const entry of entries) saveRun(db, entry, docs.get(entry));
  trackConversations(db, entries);
}

/** Each run may be given once at most. */
export function indexRuns(db: Database, entries: RunEntry[]): void {
  // No entry changes the row of a run that has ended, which is what counts its spend once.
  const query = "SELECT place FROM json_each(?) CROSS JOIN runs ON place = value WHERE forget_at IS NOT NULL";
  const ended = new Set(db.all<{ place: string }>(query, JSON.stringify(entries.map(placeOf))).map((row) => row.place));
  const news = entries.filter((entry) => !ended.has(placeOf(entry)));
  saveRuns(db, news);
  // A message that joined another run is counted with that one.
  countEnded(
    db,
    news.filter(({ forgetAt, view }) => forgetAt !== undefined && !view.joined),
  );
  for (const { admission, forgetAt } of entries) if (admission) trackAdmission(db, admission, forgetAt !== undefined);
}

/** Deletes some of the runs that have expired. Gives the time at which the next is due. */
export function forgetRuns(db: Database, now: number): number | undefined {
  const expired = db.all<{ doc: number | null; record: string }>(
    "DELETE FROM runs WHERE rowid IN (SELECT rowid FROM runs WHERE forget_at <= ? LIMIT ?) RETURNING doc, record",
    now,
    FORGOTTEN_AT_ONCE,
  );
  for (const { doc, record } of expired) {
    if (doc !== null) removeFromIndex(db, doc);
    untrackConversation(db, JSON.parse(record) as RunEntry);
  }
  const next = db.first<{ at: number | null }>("SELECT min(forget_at) AS at FROM runs WHERE forget_at IS NOT NULL");
  return next?.at ?? undefined;
}

/** What was asked for, of all that is allowed. Either is undefined where it sets no bound. */
function within(asked: string[] | undefined, allowed: string[] | undefined): string[] | undefined {
  return asked?.filter((value) => allowed?.includes(value) ?? true) ?? allowed;
}

/** False while the back-fill has runs left that the full-text index lacks. */
function isIndexWhole(db: Database): boolean {
  return !db.first("SELECT 1 FROM runs INDEXED BY runs_without_texts WHERE message IS NULL LIMIT 1");
}

function hasRuns(db: Database, identity: string): boolean {
  if (isIndexWhole(db)) return findRuns(db, { identity: [identity] }, [], { limit: 1 }).items.length > 0;
  return db.first("SELECT 1 FROM runs WHERE identity = ? LIMIT 1", identity) !== undefined;
}

function identitiesIn(db: Database, { identity, identitiesLike }: RunQuery): string[] | undefined {
  if (identity === undefined) return undefined;
  return identitiesLike && !hasRuns(db, identity) ? identitiesLike : [identity];
}

export function listRuns(db: Database, caller: Caller, query: RunQuery): Page<ListedRunView> {
  const { agent, status, q } = query;
  const filters: Filters = {
    identity: within(identitiesIn(db, query), readsEverything(caller) ? undefined : [caller.id]),
    agent: within(agent === undefined ? undefined : [agent], caller.agents),
    status: status && [status],
  };
  const lists = Object.entries(filters as Record<string, string[] | undefined>).flatMap(([field, values]) =>
    values ? { field, values } : [],
  );
  const wanted = parseQuery(q ?? "");
  if (lists.some(({ values }) => values.length === 0) || (q && wanted.length === 0))
    return { items: [], nextCursor: null };
  if (q || (lists.length > 0 && isIndexWhole(db))) return findRuns(db, filters, wanted, query);
  const conditions = lists.map(({ field, values }): Filter =>
    values.length === 1
      ? [`${field} = ?`, values[0]]
      : [`${field} IN (SELECT value FROM json_each(?))`, JSON.stringify(values)],
  );
  const { items, nextCursor } = pageOf<RunEntry>(db, "runs", conditions, query);
  return { items: items.map(listedView), nextCursor };
}

/** The approvals of the oldest waiting runs that the caller owns or may answer for. */
export function listApprovals(db: Database, caller: Caller): ApprovalList["approvals"] {
  const query = `SELECT place, record FROM runs WHERE forget_at IS NULL AND status = 'waiting' AND place > ?
    ORDER BY place LIMIT ?`;
  const found: ApprovalList["approvals"][] = [];
  for (let after: string | undefined = ""; after !== undefined && found.length < MAX_WAITING_RUNS;) {
    const rows: { place: string; record: string }[] = db.all(query, after, MAX_WAITING_RUNS);
    for (const { record } of rows) {
      const { view, approvals, approvers, speakers = [view.identity] } = JSON.parse(record) as RunEntry;
      const { identity, agent } = view;
      const may_answer = speakers.some((speaker) => mayApprove(caller, speaker, { id: agent, approvers }));
      if (may_answer || mayReadRun(caller, identity, agent))
        found.push(approvals.map((approval) => ({ ...approval, agent, identity, may_answer })));
    }
    after = rows[MAX_WAITING_RUNS - 1]?.place;
  }
  return found.slice(0, MAX_WAITING_RUNS).flat();
}

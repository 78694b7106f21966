/**
 * Finds runs by their words, their sender, their agent or their status. A run enters the full-text index once, as it ends, with its
 * sender, agent and status as terms beside its words. So the index itself skips what a caller may not see, however
 * common their word. Unfinished runs are few, and are read instead.
 */
import { hasEnded, runStatusSchema, type RunStatus } from "#protocol/run.ts";
import type { Database } from "../durable/database.ts";
import type { ListedRunView, RunView } from "../model/run.ts";
import { listedView, type RunEntry, type RunTexts } from "./entries.ts";
import type { Page, PageRequest } from "./page.ts";
import { snippetsOf, termsOf, type Wanted } from "./words.ts";

/** A run's number in the index is its time times this, plus a count. So the index gives runs in order of time. */
const DOCS_PER_MS = 1024;
/** Of each sender, agent or status. Past these a page ends early, and its cursor goes on from there. */
const UNFINISHED_READ = 1000;
/** No word has this character. */
const MARK = "§";

/** A run must have one value of each list that is given. */
export interface Filters {
  identity?: string[];
  agent?: string[];
  status?: RunStatus[];
}

const FILTERED = ["identity", "agent", "status"] as const;

interface Row extends Record<keyof RunTexts, string | null> {
  place: string;
  record: string;
}

function filterTerm(field: keyof Filters, value: string): string {
  return `${MARK}${field}${MARK}${value.replace(/[^a-z0-9]/g, (other) => `${MARK}${other.charCodeAt(0)}${MARK}`)}`;
}

/** The bounds of the places of the runs that were created in one millisecond. */
function placesAt(ms: number): [string, string] {
  const time = new Date(ms).toISOString();
  return [time, `${time}~`];
}

function indexedTerms(view: RunView, { message, reply }: RunTexts): string {
  const readings = [FILTERED.map((field) => filterTerm(field, view[field])), ...termsOf(message), ...termsOf(reply)];
  return readings.map((reading) => reading.join(" ")).join(` ${MARK} `);
}

/**
 * Indexes those that have ended and have their texts, and gives each one's number, for its row's `doc`. They go in by
 * rising number, since FTS5 writes a new segment whenever a number is lower than the one before.
 */
export function addToIndex(db: Database, entries: RunEntry[]): Map<RunEntry, number> {
  const docs = new Map<RunEntry, number>();
  const ended = entries.filter(({ forgetAt }) => forgetAt !== undefined);
  const byMs = Map.groupBy(ended, ({ view }) => Date.parse(view.created_at));
  for (const [ms, own] of [...byMs].sort(([a], [b]) => a - b)) {
    const query = "SELECT max(doc) AS doc FROM runs WHERE place BETWEEN ? AND ?";
    let doc = db.first<{ doc: number | null }>(query, ...placesAt(ms))?.doc ?? ms * DOCS_PER_MS - 1;
    for (const entry of own) {
      if (!entry.texts) continue;
      doc = Math.min(doc + 1, (ms + 1) * DOCS_PER_MS - 1);
      docs.set(entry, doc);
      // workerd binds every number as a float, which FTS5 does not take for a rowid.
      const insert = "INSERT OR REPLACE INTO run_terms (rowid, terms) VALUES (CAST(? AS INTEGER), ?)";
      db.run(insert, doc, indexedTerms(entry.view, entry.texts));
    }
  }
  return docs;
}

export function removeFromIndex(db: Database, doc: number): void {
  db.run("DELETE FROM run_terms WHERE rowid = CAST(? AS INTEGER)", doc);
}

/** Terms hold only letters, digits and the mark, so nothing that a caller typed is read as FTS5's syntax. */
function matchOf(filters: Filters, wanted: Wanted): string {
  const ofFilters = FILTERED.map((field) => filters[field]?.map((value) => [filterTerm(field, value)]));
  return [...ofFilters.filter((phrases) => phrases !== undefined), ...wanted]
    .map((phrases) => `(${phrases.map((terms) => `"${terms.join(" ")}"`).join(" OR ")})`)
    .join(" AND ");
}

/** More than a page, if there is more. Within a millisecond the index has its own order, so each is read whole. */
function endedMatches(db: Database, match: string, { limit, cursor }: PageRequest): Row[] {
  const latestMs = cursor === undefined ? Infinity : Date.parse(cursor.slice(0, cursor.indexOf("_"))) || 0;
  const docAt = (ms: number): number => Math.min(ms * DOCS_PER_MS, Number.MAX_SAFE_INTEGER);
  const msOf = (doc: number): number => Math.floor(doc / DOCS_PER_MS);
  const query = `SELECT rowid AS doc FROM run_terms
    WHERE run_terms MATCH ? AND rowid >= CAST(? AS INTEGER) AND rowid < CAST(? AS INTEGER) ORDER BY rowid DESC`;
  const beyond = db.first<{ doc: number }>(`${query} LIMIT 1 OFFSET ?`, match, 0, docAt(latestMs), limit);
  return db
    .all<{ doc: number }>(query, match, docAt(msOf(beyond?.doc ?? 0)), docAt(latestMs + 1))
    .flatMap(({ doc }) =>
      db.all<Row>(
        "SELECT place, record, message, reply FROM runs WHERE place BETWEEN ? AND ? AND doc = ?",
        ...placesAt(msOf(doc)),
        doc,
      ),
    );
}

/** Gives the unfinished runs that pass the filters, and the place at which reading was cut short, if it was. */
function unfinished(db: Database, filters: Filters, before: string): { rows: Row[]; readTo: string } {
  const statuses = (filters.status ?? runStatusSchema.options).filter((status) => !hasEnded(status));
  if (statuses.length === 0) return { rows: [], readTo: "" };
  const wanted = { ...filters, status: statuses };
  // Only queued runs can be very many, and those at work are older than they are.
  const field = (statuses.includes("queued") && FILTERED.find((each) => wanted[each])) || "status";
  const query = `SELECT place, identity, agent, status FROM runs WHERE forget_at IS NULL AND ${field} = ? AND place < ?
    ORDER BY place DESC LIMIT ?`;
  const read = [...new Set(wanted[field])].map((value) =>
    db.all<Record<"place" | keyof Filters, string>>(query, value, before, UNFINISHED_READ),
  );
  const rows = read
    .flat()
    .filter((row) => FILTERED.every((each) => wanted[each]?.some((value) => value === row[each]) ?? true))
    .flatMap(({ place }) => db.all<Row>("SELECT place, record, message, reply FROM runs WHERE place = ?", place));
  // The last row may be another person's, so the cut is just after its millisecond, and does not name it.
  const cuts = read.map((each) => each[UNFINISHED_READ - 1]?.place.replace(/_.*/, "~") ?? "");
  return { rows, readTo: cuts.reduce((a, b) => (a > b ? a : b), "") };
}

/** Newest first. Something must be wanted or filtered, and no list of `filters` may be empty. */
export function findRuns(db: Database, filters: Filters, wanted: Wanted, page: PageRequest): Page<ListedRunView> {
  const { limit, cursor: before = "~" } = page;
  const { rows, readTo } = unfinished(db, filters, before);
  const candidates = [...rows, ...endedMatches(db, matchOf(filters, wanted), page)]
    .filter(({ place }) => place < before && place >= readTo)
    .sort((a, b) => (a.place < b.place ? 1 : -1));
  const items: ListedRunView[] = [];
  let lastPlace = before;
  for (const { place, record, message, reply } of candidates) {
    const snippets = wanted.length > 0 ? snippetsOf(wanted, { message: message ?? "", text: reply ?? "" }) : undefined;
    const view = listedView(JSON.parse(record) as RunEntry);
    if (snippets?.length === 0 && !hasEnded(view.status)) continue;
    if (items.length === limit) return { items, nextCursor: lastPlace };
    items.push({ ...view, snippets });
    lastPlace = place;
  }
  return { items, nextCursor: readTo || null };
}

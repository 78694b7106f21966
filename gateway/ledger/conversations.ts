/**
 * The index of conversations. It has a row for each person and agent in one, since those decide who may read a run, and
 * a summary is made of the rows that its reader may see. A row only points at runs, so their changes seldom rewrite it.
 */
import type { ConversationSummary } from "#protocol/conversation.ts";
import { SallyportError } from "#protocol/errors.ts";
import { inTokenScope, mayReadRun, readsEverything, type Caller } from "#protocol/policy/caller.ts";
import { hasEnded, leadingStatus, type PullRequest } from "#protocol/run.ts";
import { records, type Database } from "../durable/database.ts";
import type { RunView } from "../model/run.ts";
import { placeOf, type RunEntry } from "./entries.ts";
import type { Page, PageRequest } from "./page.ts";

/** Rows that a list passes over, beyond its page. Then the page ends early, and its cursor goes on from there. */
const MAX_SKIPPED = 1000;
/** Runs that a row remembers for its title. */
const MAX_TITLES = 32;

export interface ConversationQuery extends PageRequest {
  /** Everyone's, and not only the caller's. */
  all?: boolean;
}

/** A value, with the place of the latest run that had one. */
interface Latest<Value> {
  place: string;
  value: Value;
}

/** One person's runs with one agent in a conversation. Runs are named by their places. */
interface Part {
  identity: string;
  agent: string;
  first: string;
  /** In order, and of a long conversation only some. The earliest that is still kept gives the title. */
  titles?: string[];
  last: string;
  /** Those that were at work or first in line when this was written. */
  open: string[];
  repo?: Latest<string>;
  pull?: Latest<PullRequest>;
}

function runAt(db: Database, place: string): RunEntry | undefined {
  return records<RunEntry>(db, "SELECT record FROM runs WHERE place = ?", place)[0];
}

function isKept(db: Database, place: string): boolean {
  return db.first("SELECT 1 FROM runs WHERE place = ?", place) !== undefined;
}

function openRuns(db: Database, places: string[]): RunEntry[] {
  return places.flatMap((place) => runAt(db, place) ?? []).filter(({ view }) => !hasEnded(view.status));
}

function latest<Value>(values: (Latest<Value> | undefined)[]): Latest<Value> | undefined {
  return values.reduce((a, b) => (b && (!a || b.place > a.place) ? b : a), undefined);
}

/** Past `MAX_TITLES`, the one that follows another most closely makes room, so that the rest stay spread over time. */
function withTitles(db: Database, titles: string[], places: string[]): string[] {
  const all = [...new Set([...titles, ...places])].sort();
  while (all.length > MAX_TITLES && !isKept(db, all[0] ?? "")) all.shift();
  if (all.length <= MAX_TITLES) return all;
  const times = all.map((each) => Date.parse(each.slice(0, each.indexOf("_"))));
  const gaps = times.map((time, index) => time - (times[index - 1] ?? -Infinity));
  while (all.length > MAX_TITLES) {
    const least = gaps.reduce((a, b) => Math.min(a, b));
    const closest = gaps.lastIndexOf(least);
    all.splice(closest, 1);
    gaps.splice(closest, 2, ...gaps.slice(closest + 1, closest + 2).map((next) => least + next));
  }
  return all;
}

/** A run that queues behind an open one is listed only once it starts, so that a long queue costs no more than a short one. */
function withOpen(db: Database, open: string[], entries: RunEntry[]): string[] {
  const added = entries.filter((entry) => !hasEnded(entry.view.status) && !open.includes(placeOf(entry)));
  if (added.length === 0) return open;
  const stillOpen = openRuns(db, open).map(placeOf);
  for (const entry of added)
    if (entry.view.status !== "queued" || stillOpen.length === 0) stillOpen.push(placeOf(entry));
  return stillOpen;
}

/** A request is not shown once its run has expired. */
function earliestKept(db: Database, parts: Part[]): RunEntry | undefined {
  for (const place of parts.flatMap(({ first, titles = [first], last }) => [...titles, last]).sort()) {
    const run = runAt(db, place);
    if (run) return run;
  }
  return undefined;
}

/** Runs may come in any order, and any number of times. Those of one row are written to it together. */
export function trackConversations(db: Database, entries: RunEntry[]): void {
  const inOrder = entries.filter(({ view }) => view.conversation).sort((a, b) => (placeOf(a) < placeOf(b) ? -1 : 1));
  const byRow = Map.groupBy(inOrder, ({ view }) => JSON.stringify([view.conversation, view.identity, view.agent]));
  for (const [key, own] of byRow) trackPart(db, JSON.parse(key) as PartKey, own);
}

type PartKey = [conversation: string, identity: string, agent: string];

function trackPart(db: Database, key: PartKey, entries: RunEntry[]): void {
  const [, identity, agent] = key;
  const isRow = "id = ? AND identity = ? AND agent = ?";
  const [before] = records<Part>(db, `SELECT record FROM conversations WHERE ${isRow}`, ...key);
  const places = entries.map(placeOf);
  const known = before ? [before.first, before.last, ...places].sort() : places;
  const placed = <Value>(of: (entry: RunEntry) => Value | undefined): Latest<Value>[] =>
    entries.flatMap((entry) => {
      const value = of(entry);
      return value === undefined ? [] : [{ place: placeOf(entry), value }];
    });
  const part: Part = {
    identity,
    agent,
    first: known[0] ?? "",
    titles: withTitles(db, before ? (before.titles ?? [before.first]) : [], places),
    last: known.at(-1) ?? "",
    open: withOpen(db, before?.open ?? [], entries),
    repo: latest([before?.repo, ...placed(({ repo }) => repo)]),
    pull: latest([before?.pull, ...placed(({ view }) => view.pull_request)]),
  };
  const record = JSON.stringify(part);
  if (part.last !== before?.last)
    db.run("INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?, ?)", ...key, part.last, record);
  else if (record !== JSON.stringify(before))
    db.run(`UPDATE conversations SET record = ? WHERE ${isRow}`, record, ...key);
}

/** Call when a run expires. A row goes with the last of its runs. */
export function untrackConversation(db: Database, entry: RunEntry): void {
  const { conversation, identity, agent } = entry.view;
  if (conversation === undefined) return;
  const query = "DELETE FROM conversations WHERE id = ? AND identity = ? AND agent = ? AND place = ?";
  db.run(query, conversation, identity, agent, placeOf(entry));
}

/** The run that took in this message, while it is at work. It may be another person's, so only its status is shown. */
function answering(db: Database, id: string, { joined, agent }: RunView): RunEntry[] {
  if (joined === undefined) return [];
  const parts = records<Part>(db, "SELECT record FROM conversations WHERE id = ? AND agent = ?", id, agent);
  return openRuns(
    db,
    parts.flatMap(({ open }) => open).filter((place) => place.endsWith(joined)),
  );
}

function summaryOf(db: Database, id: string, parts: Part[], lastPlace: string): ConversationSummary | undefined {
  const last = runAt(db, lastPlace);
  if (!last) return undefined;
  const inOrder = parts.toSorted((a, b) => (a.first < b.first ? -1 : 1));
  const first = earliestKept(db, parts) ?? last;
  const open = [
    ...openRuns(
      db,
      parts.flatMap((part) => part.open),
    ),
    ...answering(db, id, last.view),
  ];
  const { agent, status, created_at, started_at, ended_at } = last.view;
  return {
    id,
    source: first.source ?? "api",
    title: first.asked ?? "",
    status: leadingStatus(open.map(({ view }) => view.status)) ?? status,
    agent,
    identities: [...new Set(inOrder.map(({ identity }) => identity))],
    repo: latest(parts.map(({ repo }) => repo))?.value,
    pull_request: latest(parts.map(({ pull }) => pull))?.value,
    created_at: first.view.created_at,
    updated_at: ended_at ?? started_at ?? created_at,
  };
}

/** In the order of their last messages, newest first. */
export function listConversations(db: Database, caller: Caller, query: ConversationQuery): Page<ConversationSummary> {
  const { all, limit } = query;
  if (all && !readsEverything(caller))
    throw new SallyportError("forbidden", "Only an operator or an auditor may list everyone's conversations.");
  const [whose, who] = all ? ["", []] : ["identity = ? AND", [caller.id]];
  const readableParts = (id: string): Part[] =>
    records<Part>(db, `SELECT record FROM conversations WHERE ${whose} id = ?`, ...who, id).filter((part) =>
      mayReadRun(caller, part.identity, part.agent),
    );
  const items: ConversationSummary[] = [];
  const seen = new Set<string>();
  let cursor = query.cursor ?? "~";
  for (let read = 0; read < limit + MAX_SKIPPED; read += limit + 1) {
    const rows = db.all<Record<"id" | "agent" | "place", string>>(
      `SELECT id, agent, place FROM conversations WHERE ${whose} place < ? ORDER BY place DESC LIMIT ?`,
      ...who,
      cursor,
      limit + 1,
    );
    for (const { id, agent, place } of rows) {
      const parts = seen.has(id) || !inTokenScope(caller, agent) ? [] : readableParts(id);
      // A conversation is listed at the latest of the rows that the caller may see.
      if (parts.some(({ last }) => last >= place)) seen.add(id);
      const isLatest = parts.some(({ last }) => last === place) && parts.every(({ last }) => last <= place);
      const summary = isLatest && summaryOf(db, id, parts, place);
      if (summary && items.length === limit) return { items, nextCursor: cursor };
      if (summary) items.push(summary);
      cursor = place;
    }
    if (rows.length <= limit) return { items, nextCursor: null };
  }
  return { items, nextCursor: cursor };
}

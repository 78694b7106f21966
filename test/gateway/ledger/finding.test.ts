/** Search and the list of conversations, against a plain reading of the rules. */
import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { migrate } from "#gateway/durable/migrate.ts";
import { listConversations } from "#gateway/ledger/conversations.ts";
import { placeOf } from "#gateway/ledger/entries.ts";
import { sweepRows } from "#gateway/ledger/expiry.ts";
import type { Page } from "#gateway/ledger/page.ts";
import { indexRuns, listRuns } from "#gateway/ledger/runs.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { parseQuery, snippetsOf } from "#gateway/ledger/words.ts";
import { ADMIN, mayReadRun, type Caller } from "#protocol/policy/caller.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";
import { KEPT_MS, runEntry, START } from "./entries.ts";

function ledger() {
  const db = memoryDatabase();
  migrate(db, LEDGER_MIGRATIONS);
  return db;
}

function everyPage<Item>(read: (cursor: string | undefined) => Page<Item>) {
  const items: Item[] = [];
  for (let cursor: string | null | undefined, pages = 0; cursor !== null; pages++) {
    expect(pages).toBeLessThan(100);
    const page = read(cursor);
    items.push(...page.items);
    cursor = page.nextCursor;
  }
  return items;
}

const maybe = <Value>(values: fc.Arbitrary<Value>) => fc.option(values, { nil: undefined, freq: 2 });
/** Ids that a tokenizer would take for one another. */
const identity = fc.constantFrom("ada", "ada-b", "ada.b");
const agent = fc.constantFrom("one", "one_2", "ada");
const status = fc.constantFrom("succeeded", "succeeded", "queued", "running");
const words = fc.subarray(["ada", "red", "blue"]).map((some) => some.join(" "));
/** Many begin in one millisecond, and they reach the ledger in no order. */
const runs = fc
  .array(
    fc.record({
      identity,
      agent,
      status,
      message: words,
      text: words,
      at: fc.nat(6),
      conversation: fc.constantFrom("a", "b", "c", "d", undefined),
    }),
    { maxLength: 40, size: "max" },
  )
  .map((all) => all.map((facts, n) => runEntry(n, facts)));
const caller: fc.Arbitrary<Caller> = fc.record({
  id: identity,
  role: fc.constantFrom("member", "operator", "auditor"),
  groups: fc.constant([]),
  agents: maybe(fc.uniqueArray(agent, { minLength: 1 })),
});
const limit = fc.integer({ min: 1, max: 5 });

/** Gives the runs that the caller may read, newest first. */
function filled(entries: ReturnType<typeof runEntry>[], reader: Caller) {
  const db = ledger();
  for (const entry of entries)
    indexRuns(db, [{ ...entry, view: { ...entry.view, status: "queued" }, forgetAt: undefined }]);
  for (const entry of [...entries, ...entries]) indexRuns(db, [entry]);
  const readable = entries.filter(({ view }) => mayReadRun(reader, view.identity, view.agent));
  return { db, readable: readable.sort((a, b) => (placeOf(a) < placeOf(b) ? 1 : -1)) };
}

test("the pages of a list or a search have just the matching runs that the caller may read, in order", async () => {
  const query = fc.record({ identity: maybe(identity), agent: maybe(agent), status: maybe(status), q: words, limit });
  await fc.assert(
    fc.property(runs, caller, query, (entries, reader, asked) => {
      const { db, readable } = filled(entries, reader);
      const expected = readable.filter(
        ({ view, asked: message }) =>
          (["identity", "agent", "status"] as const).every((field) => (asked[field] ?? view[field]) === view[field]) &&
          asked.q.split(" ").every((word) => `${message} ${view.text}`.includes(word)),
      );
      const found = everyPage((cursor) => listRuns(db, reader, { ...asked, cursor }));
      expect(found.map(({ id }) => id)).toEqual(expected.map(({ id }) => id));
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("each conversation is listed once, and described by the runs that the caller may read", async () => {
  await fc.assert(
    fc.property(runs, caller, fc.boolean(), limit, (entries, reader, everyones, size) => {
      const { db, readable } = filled(entries, reader);
      const all = everyones && reader.role !== "member" && !reader.agents;
      const turns = readable.filter(({ view }) => view.conversation && (all || view.identity === reader.id));
      const expected = [...Map.groupBy(turns, ({ view }) => view.conversation)].map(([id, own]) => ({
        id,
        title: own.at(-1)!.asked,
        agent: own[0]!.view.agent,
        status: ["running", "queued", "succeeded"].find((each) => own.some(({ view }) => view.status === each)),
        identities: [...new Set(own.toReversed().map(({ view }) => view.identity))],
      }));
      expect(everyPage((cursor) => listConversations(db, reader, { all, limit: size, cursor }))).toMatchObject(
        expected,
      );
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("any text is a query, which finds a run that has that text, whether it has ended or not", async () => {
  const piece = fc.oneof(
    fc.string({ unit: "binary", maxLength: 4 }),
    fc.constantFrom('"', "*", " OR ", "NEAR(", ":", "§", "\0", "\ud800", "ͺ", "๏", "é", "İ", "ﬁ", "漢", "aB", " "),
  );
  const text = fc.array(piece, { minLength: 1, maxLength: 8 }).map((pieces) => pieces.join(""));
  await fc.assert(
    fc.property(text, (q) => {
      const db = ledger();
      indexRuns(db, [runEntry(1, { message: `x ${q} y` })]);
      indexRuns(db, [runEntry(2, { message: `x ${q} y`, status: "running" })]);
      const wanted = parseQuery(q);
      expect(listRuns(db, ADMIN, { q, limit: 5 }).items).toHaveLength(q === "" || wanted.length > 0 ? 2 : 0);
      for (const snippet of snippetsOf(wanted, { message: q, text: "" }))
        expect(snippet.ranges.flat()).toEqual(snippet.ranges.flat().toSorted((a, b) => a - b));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("a member's unfinished run is found behind any number of other people's", () => {
  const db = ledger();
  for (let n = 0; n < 2500; n++)
    indexRuns(db, [runEntry(n, { identity: n ? "bob" : "ada", status: "queued", message: "go" })]);
  const ada: Caller = { id: "ada", role: "member", groups: [] };
  const pages: Page<unknown>[] = [];
  const found = everyPage((cursor) => (pages[pages.length] = listRuns(db, ada, { q: "go", limit: 5, cursor })));
  expect(found).toMatchObject([{ identity: "ada" }]);
  expect(JSON.stringify(pages.map(({ nextCursor }) => nextCursor))).not.toContain("run_");
});

test.each([{ identity: "ada" }, { agent: "rare" }])("the first page by %o is full behind a long queue", (filter) => {
  const db = ledger();
  const rare = { identity: "ada", agent: "rare" };
  indexRuns(db, [runEntry(0, rare), runEntry(1, { ...rare, status: "queued" })]);
  indexRuns(
    db,
    Array.from({ length: 2500 }, (_, n) => runEntry(n + 2, { identity: "bob", status: "queued" })),
  );
  const page = listRuns(db, ADMIN, { ...filter, limit: 5 });
  expect(page).toMatchObject({ items: [{ status: "queued" }, { status: "succeeded" }], nextCursor: null });
});

test("someone's run at work is on the first page of those at work, behind a long queue of their own", () => {
  const db = ledger();
  indexRuns(
    db,
    Array.from({ length: 2500 }, (_, n) => runEntry(n, { status: n ? "queued" : "running" })),
  );
  const ada: Caller = { id: "ada", role: "member", groups: [] };
  expect(listRuns(db, ada, { status: "running", limit: 5 }).items).toMatchObject([{ status: "running" }]);
});

test("runs that are indexed together are listed as if they had come one by one", () => {
  const entries = Array.from({ length: 80 }, (_, n) =>
    runEntry(n, {
      conversation: `c${n % 3}`,
      identity: n % 4 ? "ada" : "bob",
      message: `ask ${n}`,
      status: n < 70 ? "succeeded" : n < 72 ? "running" : "queued",
    }),
  );
  const [apart, together] = [ledger(), ledger()];
  for (const entry of entries) indexRuns(apart, [entry]);
  indexRuns(together, entries.toReversed());
  const listed = (db: typeof apart) => listConversations(db, ADMIN, { all: true, limit: 10 }).items;
  expect(listed(together)).toHaveLength(3);
  expect(listed(together)).toEqual(listed(apart));
});

test("what search and the list keep of a run expires with it", () => {
  const db = ledger();
  for (let n = 0; n < 600; n++) indexRuns(db, [runEntry(n, { conversation: "c", message: `secret ${n}` })]);
  const titles = () => listConversations(db, ADMIN, { all: true, limit: 5 }).items.map(({ title }) => title);
  const indexed = () => db.all("SELECT rowid FROM run_terms WHERE run_terms MATCH 'secret'").length;
  sweepRows(db, START + KEPT_MS - 1);
  expect([titles(), indexed()]).toEqual([["secret 0"], 600]);
  sweepRows(db, START + KEPT_MS);
  expect([titles(), indexed()]).toEqual([[expect.stringMatching(/^secret [1-4]?\d$/)], 599]);
  // A sweep deletes a bounded number, and asks to be called again at once.
  const later = START + KEPT_MS + 600_000;
  expect(sweepRows(db, later)).toBeLessThan(later);
  expect(sweepRows(db, later)).toBeGreaterThan(later);
  expect([db.all("SELECT id FROM conversations"), indexed()]).toEqual([[], 0]);
});

test("a conversation is named after its earliest request that is still kept", () => {
  const db = ledger();
  for (const n of [3, 0, 5, 1, 4, 2]) {
    indexRuns(db, [runEntry(n, { conversation: "c", message: `ask ${n}`, identity: n === 1 ? "bob" : "ada" })]);
  }
  for (let n = 0; n < 5; n++) {
    sweepRows(db, START + KEPT_MS + n * 1000);
    expect(listConversations(db, ADMIN, { all: true, limit: 5 }).items).toMatchObject([
      { title: `ask ${n + 1}`, created_at: new Date(START + (n + 1) * 1000).toISOString() },
    ]);
  }
});

test("a turn at the end of a long queue takes no more queries than one near its head", () => {
  const db = ledger();
  const all = vi.spyOn(db, "all");
  const queries = Array.from({ length: 400 }, (_, n) => {
    all.mockClear();
    indexRuns(db, [runEntry(n, { conversation: "c", status: n === 0 ? "running" : "queued" })]);
    return all.mock.calls.length;
  });
  expect(queries[399]).toBeGreaterThan(0);
  expect(queries[399]).toBe(queries[50]);
  const statuses = () => listConversations(db, ADMIN, { all: true, limit: 5 }).items.map((each) => each.status);
  expect(statuses()).toEqual(["running"]);
  indexRuns(db, [runEntry(0, { conversation: "c" })]);
  expect(statuses()).toEqual(["queued"]);
  indexRuns(db, [runEntry(1, { conversation: "c", status: "running" })]);
  expect(statuses()).toEqual(["running"]);
});

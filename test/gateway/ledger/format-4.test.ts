import { expect, test } from "vitest";
import { MixedBuilds } from "#gateway/durable/builds.ts";
import { migrate } from "#gateway/durable/migrate.ts";
import { backfill } from "#gateway/ledger/backfill.ts";
import { listConversations } from "#gateway/ledger/conversations.ts";
import { placeOf, recordAudit } from "#gateway/ledger/entries.ts";
import { indexRuns, listRuns } from "#gateway/ledger/runs.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { ADMIN } from "#protocol/policy/caller.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";
import { runEntry, runId } from "./entries.ts";

const RUNS = 120;
const MESSAGE = `dlv_${"a".repeat(44)}`;

/** A ledger that was written in `format`, and then opened by this release. The last of its runs is at work. */
function upgraded(format: number) {
  const db = memoryDatabase();
  migrate(db, LEDGER_MIGRATIONS.slice(0, format));
  for (let n = 1; n <= RUNS; n++) {
    const entry = runEntry(n, { text: `reply ${n}`, status: n === RUNS ? "running" : "succeeded" });
    const record = JSON.stringify({ ...entry, texts: undefined, asked: undefined, source: undefined });
    const { identity, agent, status } = entry.view;
    const row = [placeOf(entry), identity, agent, status, entry.forgetAt ?? null, record];
    db.run("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)", ...row);
  }
  for (const part of [1, 2]) {
    const [id, at] = [`${MESSAGE}-${part}`, `2026-01-0${part}T00:00:00.000Z`];
    db.run("INSERT INTO deliveries VALUES (?, ?, ?, ?)", id, `${at}_${id}`, part, JSON.stringify({ id, at }));
  }
  const record = { at: "2026", identity: "ada", action: "token.created", detail: "" };
  recordAudit(db, { kind: "audit", id: "1", record, forgetAt: 1 });
  migrate(db, LEDGER_MIGRATIONS);
  const store = { db, transact: <Value>(work: () => Value) => db.transaction(work), now: () => 0 };
  const found = (q?: string) => listRuns(db, ADMIN, { q, limit: 200 }).items;
  const fill = (runDetails, failures = 0) => backfill(store, () => ({ runDetails }), failures);
  return { db, found, fill };
}

test("a list by sender or status has every run, before the back-fill and after it", async () => {
  const { db, fill } = upgraded(3);
  const count = (filter: object) => listRuns(db, ADMIN, { ...filter, limit: 200 }).items.length;
  const counts = () => [{ identity: "ada" }, { status: "succeeded" }, { status: "running" }].map(count);
  expect(counts()).toEqual([RUNS, RUNS - 1, 1]);
  while ((await fill(detailsOf)) !== undefined);
  expect(counts()).toEqual([RUNS, RUNS - 1, 1]);
});

const detailsOf = async (ids: string[]) =>
  ids.map((id) => ({ id, conversation: `cnv_${id.slice(4, 36)}`, asked: id, texts: { message: id, reply: "whole" } }));

test.each([1, 2, 3])("a ledger of format %i keeps its rows, and its runs come to be found", async (format) => {
  const { db, found, fill } = upgraded(format);
  expect(found()).toHaveLength(RUNS);
  expect(listRuns(db, ADMIN, { identity: "ada", status: "succeeded", limit: 200 }).items).toHaveLength(RUNS - 1);
  expect(db.all("SELECT * FROM undelivered")).toEqual([
    { id: MESSAGE, place: `2026-01-01T00:00:00.000Z_${MESSAGE}`, forget_at: 2, record: JSON.stringify(MESSAGE) },
  ]);
  const audited = "SELECT 1 FROM audit INDEXED BY audit_by_identity WHERE record ->> 'identity' = 'ada'";
  expect(db.all(audited)).toHaveLength(1);
  expect(db.all("SELECT id FROM effects")).toEqual([{ id: "backfill:" }]);

  const batches = [await fill(detailsOf), await fill(detailsOf), await fill(detailsOf)];
  expect(batches).toEqual([expect.any(Number), expect.any(Number), undefined]);
  expect(found("whole")).toHaveLength(RUNS);
  expect(found(runId(5))).toMatchObject([{ id: runId(5), message: runId(5), text: "reply 5" }]);
  expect(listConversations(db, ADMIN, { all: true, limit: 50 }).items).toHaveLength(7);
  expect(db.all("SELECT * FROM spend")).toEqual([]);
});

test("a new ledger has nothing to fill in", () => {
  const db = memoryDatabase();
  migrate(db, LEDGER_MIGRATIONS);
  expect(db.all("SELECT id FROM effects")).toEqual([]);
});

test("a conversation that never answers is given up on, and its runs are found by what the ledger has", async () => {
  const { found, fill } = upgraded(1);
  const away = () => Promise.reject(new Error("away"));
  await expect(fill(away)).rejects.toThrow("away");
  expect(found("reply")).toEqual([]);
  await fill(away, 20);
  expect(found("reply")).toHaveLength(50);
});

test("a conversation that has yet to be upgraded is waited for, however long that takes", async () => {
  const { found, fill } = upgraded(1);
  await expect(fill(() => Promise.reject(new MixedBuilds()), 1000)).rejects.toThrow(MixedBuilds);
  expect(found("reply")).toEqual([]);
});

test("an answer that comes late does not overwrite a run that has ended meanwhile", async () => {
  const { db, found, fill } = upgraded(1);
  await fill((ids: string[]) => {
    indexRuns(db, [runEntry(RUNS, { message: "newer" })]);
    return detailsOf(ids);
  });
  expect(found()[0]).toMatchObject({ id: runId(RUNS), status: "succeeded", message: "newer" });
});

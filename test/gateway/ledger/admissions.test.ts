import { expect, test } from "vitest";
import { migrate } from "#gateway/durable/migrate.ts";
import { countRun, trackAdmission } from "#gateway/ledger/admissions.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";

const MINUTE_MS = 60_000;

function oneAtOnce() {
  const db = memoryDatabase();
  migrate(db, LEDGER_MIGRATIONS);
  const allowances = [{ identity: "ada", period: "day" as const, warn_at: 1, concurrent_runs: 1 }];
  const ask = (key: string, now: number, unrecordedMs?: number) =>
    countRun(db, { key, identity: "ada", agent: "model", allowances, unrecordedMs }, now);
  return { db, ask };
}

test("a call that is recorded afterwards holds its place until it ends", () => {
  const { db, ask } = oneAtOnce();
  ask("first", 0, 10 * MINUTE_MS);
  expect(() => ask("second", 5 * MINUTE_MS)).toThrow("1 unfinished runs at once");
  trackAdmission(db, "first", true);
  expect(ask("second", 5 * MINUTE_MS)).toEqual([]);
});

test.each([0, 10 * MINUTE_MS])("one that is never heard of gives its place up, after %d ms and a margin", (ms) => {
  const { ask } = oneAtOnce();
  ask("first", 0, ms);
  expect(() => ask("second", ms + 1000)).toThrow("at once");
  expect(ask("second", ms + MINUTE_MS)).toEqual([]);
});

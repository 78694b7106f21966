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

const LIMITS = { identity: "ada", period: "day" as const, warn_at: 1 };

test("a rate lets in so many in any minute, and says when the next may come", () => {
  const { db } = oneAtOnce();
  const allowances = [{ ...LIMITS, requests_per_minute: 2 }];
  const ask = (now: number) => countRun(db, { key: String(now), identity: "ada", agent: "a", allowances }, now);
  ask(500);
  ask(20_000);
  expect(() => ask(30_500)).toThrow(expect.objectContaining({ retryAfter: 30 }));
  expect(ask(60_501)).toEqual([]);
  expect(() => ask(61_000)).toThrow("2 requests a minute");
});

test("admitting a run walks over none of the runs that are queued, and ended runs leave no row", () => {
  const { db } = oneAtOnce();
  const plans: string[] = [];
  const explained =
    (method: "all" | "first" | "run") =>
    (query: string, ...values) => {
      plans.push(...db.all<{ detail: string }>(`EXPLAIN QUERY PLAN ${query}`, ...values).map(({ detail }) => detail));
      return db[method](query, ...values) as never;
    };
  const watched = { ...db, all: explained("all"), first: explained("first"), run: explained("run") };
  const allowances = [{ ...LIMITS, usd: 1, requests_per_minute: 20_000, concurrent_runs: 20_000 }];
  countRun(watched, { key: "k", identity: "ada", agent: "a", allowances }, 0);
  for (const ended of [false, false, true, true]) trackAdmission(watched, "k", ended);
  expect(plans.filter((plan) => plan.startsWith("SCAN admissions"))).toEqual([]);
  expect([db.all("SELECT * FROM admissions"), db.all("SELECT * FROM unfinished")]).toEqual([[], []]);
});

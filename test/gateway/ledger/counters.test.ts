import { expect, test } from "vitest";
import { migrate } from "#gateway/durable/migrate.ts";
import { countRun, countUpload, trackAdmission } from "#gateway/ledger/admissions.ts";
import { sweepRows } from "#gateway/ledger/expiry.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { addToTotals, listSpend, readTotals } from "#gateway/ledger/spend.ts";
import type { Allowance, Payer } from "#gateway/model/budget.ts";
import type { RunView } from "#gateway/model/run.ts";
import { DAY_MS } from "#gateway/time.ts";
import { ADMIN } from "#protocol/policy/caller.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";

function ledger(format = LEDGER_MIGRATIONS.length) {
  const db = memoryDatabase();
  migrate(db, LEDGER_MIGRATIONS.slice(0, format));
  const ask = (key: string, payer: Partial<Payer>, allowance: Partial<Allowance>, now = 0) => {
    const allowances = [{ period: "day" as const, warn_at: 1, ...allowance }];
    return countRun(db, { key, identity: key, agent: "a", ...payer, allowances }, now);
  };
  return { db, ask };
}

test("an agent's totals expire together, 400 days after its last run", () => {
  const { db } = ledger();
  const end = (agent: string, status: string, day: number) =>
    addToTotals(db, [{ view: { agent, status, ended_at: new Date(day * DAY_MS).toISOString() } as RunView }]);
  const kept = () => readTotals(db).runs.map(({ agent, status }) => `${agent} ${status}`);
  end("gone", "succeeded", 0);
  end("used", "failed", 0);
  end("used", "succeeded", 100);
  expect(sweepRows(db, 400 * DAY_MS - 1)).toBe(400 * DAY_MS);
  expect(kept()).toHaveLength(3);
  expect(sweepRows(db, 400 * DAY_MS)).toBe(500 * DAY_MS);
  expect(kept()).toEqual(["used failed", "used succeeded"]);
  expect(sweepRows(db, 500 * DAY_MS)).toBeUndefined();
  expect(kept()).toEqual([]);
});

test("counts of uploads, requests and admissions that were never heard of expire", () => {
  const { db, ask } = ledger();
  countUpload(db, "ada", 1, 2 ** 20, 0);
  ask("old", {}, { requests_per_minute: 5 });
  expect(sweepRows(db, DAY_MS - 1)).toBe(DAY_MS);
  sweepRows(db, DAY_MS);
  ask("new", {}, { requests_per_minute: 5 }, DAY_MS);
  const left = ["uploads", "requests", "admissions"].map((table) => db.all(`SELECT identity FROM ${table}`));
  expect(left).toEqual([[], [{ identity: "new" }], [{ identity: "new" }]]);
});

test.each<[Partial<Allowance>, Partial<Payer>, Partial<Payer>]>([
  [{ group: "ops" }, { groups: ["web", "ops"] }, { groups: ["devops", "ops-2"] }],
  [{ channel: "slack" }, { channel: "slack", chat: "C1" }, {}],
  [
    { channel: "slack", chat: "C1" },
    { channel: "slack", chat: "C1" },
    { channel: "slack", chat: "C2" },
  ],
])("rates that %j shares count its own runs alone", (scope, inside, outside) => {
  for (const limit of [{ concurrent_runs: 1 }, { requests_per_minute: 1 }]) {
    const { db, ask } = ledger();
    ask("outsider", outside, { requests_per_minute: 5 });
    ask("ada", inside, { ...scope, ...limit });
    const bob = () => ask("bob", inside, { ...scope, ...limit });
    expect(bob).toThrow("The limit for the");
    for (const key of ["outsider", "ada"]) trackAdmission(db, key, false);
    expect(bob).toThrow("The limit for the");
    trackAdmission(db, "ada", true);
    expect(db.all("SELECT identity FROM unfinished")).toEqual([{ identity: "outsider" }]);
  }
});

test("format 2's spend, rates and unfinished runs still count", () => {
  const { db, ask } = ledger(2);
  db.run(`INSERT INTO spend VALUES ('1970-01-01', 'ada', 'a', 2, 70, 30, 1.5, 900);
    INSERT INTO requests VALUES (0, 'ada', 'a', 1, 0);
    INSERT INTO admissions VALUES ('old', 'ada', 'a', 0, 'running', 0);
    INSERT INTO unfinished VALUES ('ada', 'a', 1);`);
  migrate(db, LEDGER_MIGRATIONS);
  const used = { runs: 2, input_tokens: 70, output_tokens: 30, cost_usd: 1.5, run_ms: 900 };
  for (const by of [undefined, "chat", "repo"] as const)
    expect(listSpend(db, ADMIN, 1, 0, by)).toEqual([{ day: "1970-01-01", identity: "ada", agent: "a", ...used }]);
  const adaAsks = (limit: Partial<Allowance>) => () => ask("ada", { channel: "slack" }, { identity: "ada", ...limit });
  expect(adaAsks({ usd: 1.5 })).toThrow("is used up");
  expect(adaAsks({ requests_per_minute: 1 })).toThrow("a minute");
  expect(adaAsks({ concurrent_runs: 1 })).toThrow("at once");
  trackAdmission(db, "old", true);
  expect(adaAsks({ concurrent_runs: 1 })()).toEqual([]);
});

import * as fc from "fast-check";
import { expect, test } from "vitest";
import { migrate } from "#gateway/durable/migrate.ts";
import type { RunEntry } from "#gateway/ledger/entries.ts";
import { indexRuns, listRuns } from "#gateway/ledger/runs.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { listSpend } from "#gateway/ledger/spend.ts";
import { DAY_MS } from "#gateway/time.ts";
import { ADMIN } from "#protocol/policy/caller.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";
import { runEntry, START } from "./entries.ts";

function ledgerOf(batches: RunEntry[][]) {
  const db = memoryDatabase();
  migrate(db, LEDGER_MIGRATIONS);
  for (const batch of batches) indexRuns(db, batch);
  return db;
}

// Costs are quarters, which add up exactly in any order. Few times, so that runs share a millisecond.
const usage = fc.record({
  input_tokens: fc.nat(1000),
  output_tokens: fc.nat(1000),
  cost_usd: fc.constantFrom(null, 0.25, 1.5),
  estimated: fc.constantFrom(undefined, true as const),
});
const facts = fc.record({
  identity: fc.constantFrom("ada", "bob"),
  agent: fc.constantFrom("one", "two"),
  repo: fc.constantFrom(undefined, "acme/app"),
  status: fc.constantFrom("succeeded" as const, "cancelled" as const, "queued" as const),
  at: fc.constantFrom(5, 6, DAY_MS - 1, DAY_MS),
  started_at: fc.constantFrom(undefined, new Date(START).toISOString()),
  usage: fc.option(usage, { nil: undefined }),
  message: fc.constantFrom("red", "green"),
});
const entries = fc.array(facts, { maxLength: 40, size: "max" }).map((all) => all.map((each, n) => runEntry(n, each)));

test("however runs are batched or repeated, each is counted once and found by its words", async () => {
  await fc.assert(
    fc.property(entries, fc.nat(40), (all, cut) => {
      const singly = ledgerOf(all.map((entry) => [entry]));
      const batched = ledgerOf([all.slice(cut), all]);
      for (const query of ["SELECT * FROM spend", "SELECT * FROM totals"])
        expect(batched.all(query)).toEqual(singly.all(query));

      const spent = all.filter(({ view }) => view.started_at && view.ended_at);
      const rows = listSpend(batched, ADMIN, 2, START + DAY_MS);
      expect(rows.reduce((sum, row) => sum + row.runs, 0)).toBe(spent.length);
      expect(rows.reduce((sum, row) => sum + row.cost_usd, 0)).toBe(
        spent.reduce((sum, { view }) => sum + (view.usage?.cost_usd ?? 0), 0),
      );

      const found = listRuns(batched, ADMIN, { q: "red", limit: 100 }).items.map(({ id }) => id);
      const red = all.filter(({ asked }) => asked === "red").map(({ id }) => id);
      expect(found.toSorted()).toEqual(red.toSorted());
    }),
    { seed: 1, numRuns: 100 },
  );
});

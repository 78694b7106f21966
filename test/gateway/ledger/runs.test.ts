import { expect, test } from "vitest";
import { migrate } from "#gateway/durable/migrate.ts";
import { listRuns } from "#gateway/ledger/runs.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { ADMIN } from "#protocol/policy/caller.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";

// The console asks every few seconds, and Cloudflare bills each row that is read.
test.each([{ status: "running" as const }, { agent: "one" }, { identity: "ada" }])(
  "a list by %o does not read every run",
  (filter) => {
    const db = memoryDatabase();
    migrate(db, LEDGER_MIGRATIONS);
    let plan = {};
    const all = (query: string, ...values) => {
      plan = db.all(`EXPLAIN QUERY PLAN ${query}`, ...values);
      return [];
    };
    listRuns({ ...db, all }, ADMIN, { ...filter, limit: 50 });
    expect(plan).toMatchObject([{ detail: expect.stringMatching(/^SEARCH runs USING INDEX/) }]);
  },
);

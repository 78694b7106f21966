import { expect, test } from "vitest";
import type { RunEntry } from "#gateway/ledger/entries.ts";
import { migrate } from "#gateway/durable/migrate.ts";
import { indexRuns, listApprovals, listRuns } from "#gateway/ledger/runs.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { ADMIN } from "#protocol/policy/caller.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";

// The console asks every few seconds, and Cloudflare bills each row that is read.
test.each([{ status: "running" as const }, { agent: "one" }, { identity: "ada" }])(
  "a list by %o does not read every run",
  (filter) => {
    const db = memoryDatabase();
    migrate(db, LEDGER_MIGRATIONS);
    const plans: string[] = [];
    const all = (query: string, ...values) => {
      plans.push(...db.all<{ detail: string }>(`EXPLAIN QUERY PLAN ${query}`, ...values).map(({ detail }) => detail));
      return [];
    };
    listRuns({ ...db, all }, ADMIN, { ...filter, limit: 50 });
    const unfinished = `SEARCH runs USING INDEX unfinished_by_${Object.keys(filter)[0]}`;
    expect(plans).toEqual([expect.stringContaining(unfinished), expect.stringMatching(/^SCAN run_terms .*:M/)]);
  },
);

test("a member's approval is listed behind any number of other people's", () => {
  const db = memoryDatabase();
  migrate(db, LEDGER_MIGRATIONS);
  for (let n = 1000; n <= 1400; n++) {
    const view = { created_at: String(n), identity: n < 1400 ? "bob" : "ada", agent: "one", status: "waiting" };
    indexRuns(db, [{ id: String(n), view, approvals: [{ code: String(n) }], approvers: [] } as unknown as RunEntry]);
  }
  expect(listApprovals(db, { id: "ada", role: "member", groups: [] })).toMatchObject([{ code: "1400" }]);
  expect(listApprovals(db, ADMIN)).toHaveLength(200);
});

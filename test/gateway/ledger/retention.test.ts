import { expect, test } from "vitest";
import { migrate } from "#gateway/durable/migrate.ts";
import { recordAudit } from "#gateway/ledger/entries.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { addSpend } from "#gateway/ledger/spend.ts";
import type { RunView } from "#gateway/model/run.ts";
import { memoryDatabase } from "../../support/sqlite.ts";

function ledger() {
  const db = memoryDatabase();
  migrate(db, LEDGER_MIGRATIONS);
  return db;
}

test("a flood of refusals pushes out only the oldest refusals", () => {
  const db = ledger();
  const audit = (id: string, action: string) =>
    recordAudit(db, { kind: "audit", id, forgetAt: 0, record: { at: "", identity: "ada", action, detail: "" } });
  audit("token", "token.created");
  for (let n = 1; n <= 50_002; n++) audit(String(n), "refused.forbidden");
  expect(db.first("SELECT count(refusal) AS refusals FROM audit")).toEqual({ refusals: 50_000 });
  expect(db.all("SELECT id FROM audit WHERE id IN ('token', '2', '3') ORDER BY id")).toEqual([
    { id: "3" },
    { id: "token" },
  ]);
});

test("spend is kept for 400 days", () => {
  const db = ledger();
  for (const day of ["2025-01-01", "2025-01-02", "2026-02-06"]) {
    addSpend(db, [{ view: { identity: "ada", agent: "one", started_at: day, ended_at: day } as RunView }]);
  }
  expect(db.all("SELECT day FROM spend")).toEqual([{ day: "2025-01-02" }, { day: "2026-02-06" }]);
});

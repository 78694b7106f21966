/** The migration alone. test/gateway/durable has the gateway finish the work of whole recordings. */
import { expect, test } from "vitest";
import { toFormat2 } from "#gateway/conversation/format-2.ts";
import { CONVERSATION_MIGRATIONS } from "#gateway/conversation/schema.ts";
import { records } from "#gateway/durable/database.ts";
import { migrate } from "#gateway/durable/migrate.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";

function migrated(fields: object) {
  const db = memoryDatabase();
  migrate(db, CONVERSATION_MIGRATIONS.slice(0, 1));
  const flat = { id: "run", identity: "ada", rule: null, attempts: 1, progress: { tail: "" }, ...fields };
  db.run("INSERT INTO runs (id, record) VALUES ('run', ?)", JSON.stringify(flat));
  db.run(
    "INSERT INTO approvals VALUES ('run', 'c', ?)",
    JSON.stringify({ code: "c", state: "pending", subject: "ls" }),
  );
  toFormat2(db);
  const rows = (table: string) => records<Record<string, unknown>>(db, `SELECT record FROM ${table}`);
  return { run: rows("runs")[0]!, notes: rows("progress_notes"), calls: rows("upstream_calls") };
}

test("a started run keeps its wait, its stop, its budget, its progress message and its call", () => {
  const progress = { tail: "so far", shownAt: 3, messageId: "9" };
  const attempt = { runner: "gateway", upstream: { sent: true } };
  const flat = {
    phase: "started",
    deadline: 9,
    waitingSince: 5,
    cancelledBy: "bob",
    admission: "k",
    progress,
    attempt,
  };
  expect(migrated(flat)).toEqual({
    run: {
      id: "run",
      turn: { identity: "ada", rule: null },
      phase: "started",
      deadline: 9,
      attempts: 1,
      attempt: { runner: "gateway" },
      waiting: { since: 5, approvals: [{ type: "approval", code: "c", state: "pending", subject: "ls" }] },
      stop: { by: "bob" },
      budget: { key: "k", headroom: [] },
      activity: { tail: "so far" },
    },
    notes: [{ shownAt: 3, messageId: "9" }],
    calls: [{ sent: true }],
  });
});

test("metadata that is nested 2,000 deep does not stop it", () => {
  const metadata = `{"a":${"[".repeat(2000)}${"]".repeat(2000)}}`;
  const { run } = migrated({ phase: "ended", metadata: JSON.parse(metadata) });
  expect(JSON.stringify(run.turn)).toContain(metadata);
});

test.each([
  ["with a model that someone chose is kept for a session's default retention", ["model ada echo"], 1],
  ["in which nothing was chosen gets no timer", [], 0],
])("a conversation %s", (_name, choices, timers) => {
  const db = memoryDatabase();
  migrate(db, CONVERSATION_MIGRATIONS.slice(0, 1));
  for (const name of choices) db.run("INSERT INTO choices VALUES (?, 'large')", name);
  const earliest = Date.now() + 30 * 86_400_000;
  migrate(db, CONVERSATION_MIGRATIONS);
  expect(db.all("SELECT 1 FROM effects WHERE id = 'forget_choices:' AND due_at >= ?", earliest)).toHaveLength(timers);
});

import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { CONVERSATION_MIGRATIONS } from "#gateway/conversation/schema.ts";
import { DIRECTORY_MIGRATIONS } from "#gateway/directory/schema.ts";
import { databaseOver } from "#gateway/durable/database.ts";
import { migrate } from "#gateway/durable/migrate.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { POOL_MIGRATIONS } from "#gateway/pool/schema.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";

const TABLES = ["notes", "notes_kept"];
const UNDONE = new Error("undone");
const NOTE = "SELECT text FROM notes WHERE id = ?";

/** The cache, and the same database without it. */
function opened() {
  const plain = memoryDatabase();
  for (const table of TABLES) plain.run(`CREATE TABLE ${table} (id INTEGER PRIMARY KEY, text TEXT)`);
  const reads = vi.fn((query, ...values) => plain.all(query, ...values));
  return { plain, reads, db: databaseOver({ ...plain, all: reads }) };
}

const WRITES = [
  (db, table, id, text) => db.run(`INSERT OR REPLACE INTO ${table} VALUES (?, ?)`, id, text),
  (db, table, id, text) => db.run(`\n  UPDATE ${table} SET text = ? WHERE id >= ?`, text, id),
  (db, table, id) => db.first(`DELETE FROM ${table} WHERE id = ? RETURNING id`, id),
  (db, table, id, text) => db.all(`WITH new AS (SELECT ?, ?) REPLACE INTO ${table} SELECT * FROM new`, id, text),
  (db, table) => db.run(`SELECT 1; DELETE FROM ${table}`),
];

const { step } = fc.letrec((tie) => ({
  step: fc.oneof(
    { maxDepth: 3 },
    fc.record({
      write: fc.constantFrom(...WRITES),
      table: fc.constantFrom(...TABLES),
      id: fc.nat(2),
      text: fc.string({ maxLength: 2 }),
    }),
    fc.record({ steps: fc.array(tie("step"), { maxLength: 4 }), fails: fc.boolean() }),
  ),
}));

test("a cached answer is the database's own, after any write and any transaction that is undone", async () => {
  const property = fc.property(fc.array(step, { maxLength: 8 }), (steps) => {
    const { db, plain } = opened();
    function take({ write, table, id, text, steps: inner, fails }) {
      const work = () => {
        inner.forEach(take);
        if (fails) throw UNDONE;
      };
      try {
        if (write) write(db, table, id, text);
        else db.transaction(work);
      } catch (error) {
        if (error !== UNDONE) throw error;
      }
      for (const each of TABLES) {
        const query = `SELECT text FROM ${each} WHERE id = ?`;
        for (const key of [0, 1, 2]) expect(db.cached(each, query, key)).toEqual(plain.first(query, key));
      }
    }
    steps.forEach(take);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a query is made once while only other tables change, even if it finds nothing", () => {
  const { db, reads } = opened();
  for (const id of [1, 2, 3]) {
    db.run("CREATE TABLE IF NOT EXISTS other (id INTEGER)");
    db.transaction(() => db.run("INSERT INTO other VALUES (?)", id));
    expect(db.cached("notes", NOTE, 1)).toBeUndefined();
  }
  expect(reads).toHaveBeenCalledOnce();
});

test("no object has a trigger or a foreign key, by which a table would change without being named", () => {
  for (const migrations of [CONVERSATION_MIGRATIONS, DIRECTORY_MIGRATIONS, LEDGER_MIGRATIONS, POOL_MIGRATIONS]) {
    const db = memoryDatabase();
    migrate(db, migrations);
    expect(db.all("SELECT name FROM sqlite_master WHERE type = 'trigger' OR sql LIKE '%REFERENCES%'")).toEqual([]);
  }
});

test("only a few answers are kept", () => {
  const { db, reads } = opened();
  for (const id of [...Array(1000).keys(), 0]) db.cached("notes", NOTE, id);
  expect(reads).toHaveBeenCalledTimes(1001);
});

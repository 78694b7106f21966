import { expect, test } from "vitest";
import { CONVERSATION_MIGRATIONS, CONVERSATION_TABLES } from "#gateway/conversation/schema.ts";
import { migrate } from "#gateway/durable/migrate.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";

/** Each table and index of a new database, with its definition and its rows. */
function contents(newestTables?: string) {
  const db = memoryDatabase();
  migrate(db, CONVERSATION_MIGRATIONS, newestTables);
  return db
    .all<{ type: string; name: string; sql: string | null }>("SELECT type, name, sql FROM sqlite_master ORDER BY name")
    .map(({ type, name, sql }) => ({
      name,
      words: sql?.match(/\w+|\S/g),
      rows: type === "table" ? db.all(`SELECT * FROM ${name}`) : [],
    }));
}

test("a new conversation is made just as the migrations would leave it", () => {
  expect(contents(CONVERSATION_TABLES)).toEqual(contents());
});

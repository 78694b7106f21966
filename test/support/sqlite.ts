import { DatabaseSync, type StatementSync } from "node:sqlite";
import { databaseOver, type Database } from "#gateway/durable/database.ts";

/** Real SQLite behind the gateway's `Database`, for tests that need to own the clock. */
export function memoryDatabase(): Database {
  const db = new DatabaseSync(":memory:");
  const prepared = new Map<string, StatementSync>();
  const all = (query: string, ...values) => {
    if (!prepared.has(query)) prepared.set(query, db.prepare(query));
    return prepared.get(query)!.all(...values) as never[];
  };
  return databaseOver({
    all,
    run: (query, ...values) => (values.length > 0 ? void all(query, ...values) : db.exec(query)),
    transaction(work) {
      db.exec("SAVEPOINT work");
      try {
        return work();
      } catch (error) {
        db.exec("ROLLBACK TO work");
        throw error;
      } finally {
        db.exec("RELEASE work");
      }
    },
  });
}

import { DatabaseSync } from "node:sqlite";
import type { Database } from "#gateway/durable/database.ts";

/** Real SQLite behind the gateway's `Database`, for tests that need to own the clock. */
export function memoryDatabase(): Database {
  const db = new DatabaseSync(":memory:");
  const all = (query: string, ...values) => db.prepare(query).all(...values) as never[];
  return {
    all,
    first: (query, ...values) => all(query, ...values)[0],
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
  };
}

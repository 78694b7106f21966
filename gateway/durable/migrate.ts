import { SallyportError } from "#protocol/errors.ts";
import type { Database } from "./database.ts";

export function schemaVersion(db: Database): number {
  if (!db.first("SELECT 1 FROM sqlite_master WHERE name = 'schema_version'")) return 0;
  return db.first<{ version: number }>("SELECT version FROM schema_version")?.version ?? 0;
}

/** SQL, or a function for what SQL cannot do. */
export type Migration = string | ((db: Database) => void);

/** `migrations[n]` takes format n to format n + 1. A released entry is never edited. */
export function migrate(db: Database, migrations: readonly Migration[]): void {
  const found = schemaVersion(db);
  if (found > migrations.length) {
    throw new SallyportError(
      "storage_too_new",
      `The stored state has format ${found}, and this release reads up to format ${migrations.length}.`,
    );
  }
  if (found === migrations.length) return;
  db.transaction(() => {
    if (found === 0) db.run("CREATE TABLE schema_version (version INTEGER); INSERT INTO schema_version VALUES (0)");
    for (const migration of migrations.slice(found)) {
      if (typeof migration === "string") db.run(migration);
      else migration(db);
    }
    db.run("UPDATE schema_version SET version = ?", migrations.length);
  });
}

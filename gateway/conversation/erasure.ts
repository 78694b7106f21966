/** Every chat thread has a database of its own, so one whose rows have all expired is deleted with its tables. */
import type { Database } from "../durable/database.ts";
import type { ConversationStore } from "./schema.ts";

const SOON_MS = 1000;
const AGAIN_MS = 60_000;

/** What people chose with commands does not keep a conversation: `forget_choices` does, for a while. */
function isEmpty(db: Database): boolean {
  return db
    .all<{ name: string }>("SELECT name FROM sqlite_master WHERE type = 'table'")
    .filter(({ name }) => !/^(_cf_.*|sqlite_.*|schema_version|effects|choices)$/.test(name))
    .every(({ name }) => !db.first(`SELECT 1 FROM ${name} LIMIT 1`));
}

/** Call after each expiry, which may have taken the last row. */
export function considerErasure(store: ConversationStore): void {
  if (!store.db.first("SELECT 1 FROM runs LIMIT 1")) store.effects.record("erase", "", store.now() + SOON_MS);
}

/** The effect only keeps an alarm coming. The alarm itself erases, since an effect has to outlive its handler. */
export function awaitErasure(store: ConversationStore): number | undefined {
  // `forget_choices` may be weeks away, and considers erasure again when it is due.
  if (store.db.first("SELECT 1 FROM effects WHERE id = 'forget_choices:'")) return undefined;
  return isEmpty(store.db) ? store.now() + AGAIN_MS : undefined;
}

export function mayErase(db: Database): boolean {
  const pending = db.all<{ id: string }>("SELECT id FROM effects LIMIT 2");
  return pending.length === 1 && pending[0]?.id === "erase:" && isEmpty(db);
}

import type { Database } from "../durable/database.ts";
import type { AuditEntry } from "./entries.ts";

/** Refusals cost their caller nothing, so they are capped apart and cannot push out anything else. */
const KEPT_REFUSALS = 50_000;

/** Gives false if a record with this id is there already. */
export function recordAudit(db: Database, { id, record, forgetAt }: AuditEntry): boolean {
  const refusal = record.action.startsWith("refused.")
    ? (db.first<{ last: number | null }>("SELECT max(refusal) AS last FROM audit WHERE refusal IS NOT NULL")?.last ??
        0) + 1
    : null;
  if (refusal) db.run("DELETE FROM audit WHERE refusal <= ?", refusal - KEPT_REFUSALS);
  const query = "INSERT OR IGNORE INTO audit VALUES (?, ?, ?, ?, ?) RETURNING id";
  return db.first(query, id, `${record.at}_${id}`, refusal, forgetAt, JSON.stringify(record)) !== undefined;
}

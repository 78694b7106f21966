import type { Database } from "../durable/database.ts";
import type { DeliveryEntry } from "./entries.ts";

export function indexDelivery(db: Database, { id, delivery, forgetAt }: DeliveryEntry): void {
  if (!delivery) return db.run("DELETE FROM deliveries WHERE id = ?", id);
  db.run(
    "INSERT OR REPLACE INTO deliveries VALUES (?, ?, ?, ?)",
    id,
    `${delivery.at}_${id}`,
    forgetAt,
    JSON.stringify(delivery),
  );
}

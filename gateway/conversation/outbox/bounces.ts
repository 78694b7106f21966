/** Parts that a platform accepts, and reports as failed afterwards. */
import { records } from "../../durable/database.ts";
import type { Context } from "../context.ts";
import { findRun, saveRun } from "../runs/store.ts";
import { recordFailure } from "./failures.ts";
import type { Letter } from "./letters.ts";

/** Called before the part leaves, since the report can overtake the answer to the send. */
export function keepForBounce(context: Context, key: string, letter: Letter): void {
  const kept: Letter = { ...letter, parts: letter.parts?.slice(0, 1) };
  context.db.run("INSERT OR REPLACE INTO sent_parts VALUES (?, ?)", key, JSON.stringify(kept));
  context.effects.record("forget_delivery", key, context.now() + letter.author.limits.run_retention_ms);
}

/** A repeated report finds nothing. */
export function takeBounce(context: Context, channel: string, key: string, reason: string): void {
  const query = "DELETE FROM sent_parts WHERE id = ? AND record ->> '$.to.channel' = ? RETURNING record";
  const [letter] = records<Letter>(context.db, query, key, channel);
  if (!letter) return;
  recordFailure(context, { letter, markdown: "" }, { state: "failed", reason });
  const run = findRun(context, letter.author.id ?? "");
  if (!run || letter.slot === undefined) return;
  run.deliveries[letter.slot] = "failed";
  saveRun(context, run);
}

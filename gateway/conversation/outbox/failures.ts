/** Parts that did not arrive, or may not have. They are kept for an operator to see and replay. */
import { SallyportError } from "#protocol/errors.ts";
import { log } from "../../log.ts";
import { describeDestination } from "../../policy/destinations.ts";
import { clip } from "../../text.ts";
import type { Context } from "../context.ts";
import { feed } from "../ledger-feed.ts";
import type { Letter, Queued } from "./letters.ts";
import { post } from "./post.ts";

export function recordFailure(
  context: Context,
  { letter, markdown }: Omit<Queued, "row">,
  { state, reason }: { state: "failed" | "unknown"; reason: string },
): void {
  const id = `${letter.id}-${letter.done}`;
  const forgetAt = context.now() + letter.author.limits.run_retention_ms;
  const kept: Letter = { ...letter, parts: letter.parts?.slice(0, 1) };
  context.db.run(
    "INSERT OR REPLACE INTO failed_deliveries VALUES (?, ?, ?)",
    id,
    JSON.stringify(kept),
    kept.parts ? "" : markdown,
  );
  context.effects.record("forget_delivery", id, forgetAt);
  const delivery = {
    id,
    run_id: letter.author.id,
    identity: letter.author.identity,
    to: describeDestination(letter.to),
    state,
    reason: clip(reason, 1000),
    at: new Date(context.now()).toISOString(),
  };
  log("warn", "delivery did not succeed", delivery);
  feed(context, { kind: "delivery", id, delivery, forgetAt });
}

export function forgetFailure(context: Context, id: string): void {
  for (const table of ["failed_deliveries", "sent_parts"]) context.db.run(`DELETE FROM ${table} WHERE id = ?`, id);
}

export function hasMissingPart(context: Context, { author, slot }: Pick<Letter, "author" | "slot">): boolean {
  const query = "SELECT 1 FROM failed_deliveries WHERE record ->> '$.author.id' = ? AND record ->> 'slot' = ?";
  return context.db.first(query, author.id ?? null, slot ?? null) !== undefined;
}

/** Sends the stored part again. The job is never run again. */
export function replayFailure(context: Context, id: string): void {
  const row = context.db.first<{ record: string; markdown: string }>(
    "SELECT record, markdown FROM failed_deliveries WHERE id = ?",
    id,
  );
  if (!row) throw new SallyportError("not_found", "There is no such failed delivery, or it has been replayed.");
  const { author, to, role, slot, files, patch, buttons, parts } = JSON.parse(row.record) as Letter;
  forgetFailure(context, id);
  // The run's answer counts as sent again only once no other part of it is missing.
  const othersMissing = hasMissingPart(context, { author, slot });
  post(
    context,
    author,
    { to, files, patch, buttons, parts, ...(othersMissing ? { role: "notice" } : { role, slot }) },
    row.markdown,
  );
  feed(context, { kind: "delivery", id, forgetAt: context.now() });
}

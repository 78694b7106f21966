/** What has been taken in already. A key is stored in the same transaction as its message. */
import type { Limits } from "#protocol/config/limits.ts";
import type { Context } from "../context.ts";

const LEAST_SWEEP_GAP_MS = 60 * 60_000;

export interface Seen {
  run_id: string | null;
  /** A digest of the request, which tells a repeat from a key that was used again for something else. */
  fingerprint: string | null;
}

export function findKey(context: Context, key: string): Seen | undefined {
  return context.db.first<Seen>(
    "SELECT run_id, fingerprint FROM dedupe WHERE key = ? AND expires_at > ?",
    key,
    context.now(),
  );
}

export function rememberKey(context: Context, key: string, limits: Limits, seen?: Seen): void {
  const expiresAt = context.now() + limits.dedupe_retention_ms;
  context.db.run(
    "INSERT OR REPLACE INTO dedupe VALUES (?, ?, ?, ?)",
    key,
    seen?.run_id ?? null,
    seen?.fingerprint ?? null,
    expiresAt,
  );
  context.effects.recordOnce("forget_keys", "", expiresAt);
}

export function forgetKeys(context: Context): number | undefined {
  context.db.run("DELETE FROM dedupe WHERE expires_at <= ?", context.now());
  const next = context.db.first<{ at: number | null }>("SELECT min(expires_at) AS at FROM dedupe")?.at;
  return next ? Math.max(next, context.now() + LEAST_SWEEP_GAP_MS) : undefined;
}

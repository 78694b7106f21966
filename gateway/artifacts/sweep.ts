import { expiryOf, FILES_PREFIX } from "./keys.ts";

/** Deletes a page of expired files, and gives the time at which more are due. */
export async function sweepFiles(bucket: R2Bucket, now: number): Promise<number | undefined> {
  const { objects, truncated } = await bucket.list({ prefix: FILES_PREFIX, limit: 500 });
  const keys = objects.map(({ key }) => key);
  const expired = keys.filter((key) => expiryOf(key) <= now);
  if (expired.length > 0) await bucket.delete(expired);
  const kept = keys[expired.length];
  if (kept) return expiryOf(kept);
  return truncated ? now : undefined;
}

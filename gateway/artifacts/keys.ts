/**
 * Where things lie in the bucket. A file's key begins with its expiry, so one ordered listing finds all that is due,
 * including files that no run ever claimed. Session blobs have a prefix of their own and expire with their session.
 */
import type { FileInfo } from "#protocol/run.ts";
import type { Bucket } from "./bucket.ts";

export const FILES_PREFIX = "files/";

export function fileKey(expiresAt: number, id: string): string {
  return `${FILES_PREFIX}${String(expiresAt).padStart(14, "0")}-${id}`;
}

export function expiryOf(key: string): number {
  return Number.parseInt(key.slice(FILES_PREFIX.length), 10);
}

export function sessionPrefix(sessionKey: string): string {
  return `sessions/${sessionKey}/`;
}

/** The name of the n-th thing that an attempt uploads. No other attempt can write to it. */
export function uploadId(runId: string, attempt: number, index: number): string {
  return `${runId}-${attempt}-${index}`;
}

export function infoOf({ name, type, size, sha256 }: FileInfo): FileInfo {
  return { name, type, size, sha256 };
}

/** Deletes a page of expired files, and gives the time at which more are due. */
export async function sweepFiles(bucket: Bucket, now: number): Promise<number | undefined> {
  const { keys, truncated } = await bucket.list(FILES_PREFIX, 500);
  const expired = keys.filter((key) => expiryOf(key) <= now);
  if (expired.length > 0) await bucket.delete(expired);
  const kept = keys[expired.length];
  if (kept) return expiryOf(kept);
  return truncated ? now : undefined;
}

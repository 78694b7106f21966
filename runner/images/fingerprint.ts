import { createHash, type Hash } from "node:crypto";
import { createReadStream } from "node:fs";
import { lstat, readdir, readlink } from "node:fs/promises";
import { join } from "node:path";

/** These change without the recipe changing. */
const SKIPPED = new Set([".git", ".sallyport"]);

async function addPath(hash: Hash, root: string, name: string): Promise<void> {
  const path = join(root, name);
  const stats = await lstat(path);
  hash.update(JSON.stringify([name, stats.mode, stats.isFile() && stats.size]));
  if (stats.isSymbolicLink()) hash.update(JSON.stringify(await readlink(path)));
  if (stats.isFile()) for await (const chunk of createReadStream(path)) hash.update(chunk as Buffer);
  if (!stats.isDirectory()) return;
  for (const child of (await readdir(path)).sort()) {
    if (!SKIPPED.has(child)) await addPath(hash, root, join(name, child));
  }
}

/** A hash of a parent image and a folder's names, modes and bytes: not of its times, nor of where it lies. */
export async function fingerprint(parentId: string, folder: string): Promise<string> {
  const hash = createHash("sha256").update(parentId);
  await addPath(hash, folder, ".");
  return hash.digest("hex").slice(0, 24);
}

/** Files in and out. The engine's own copy calls cannot see into a tmpfs. */
import { constants } from "node:fs";
import { chmod, lstat, mkdir, open, opendir, readdir, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Channel } from "#multiplexer/multiplexer.ts";
import type { FolderEntry, Listing } from "#protocol/shim.ts";

const READ_CHUNK_BYTES = 256 * 1024;

export async function write({ path, mode }: { path: string; mode: number }, channel: Channel): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, channel.iterator({ destroyOnReturn: false }), { mode });
  channel.answer().end();
}

export async function read({ path }: { path: string }, channel: Channel): Promise<void> {
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    if (!(await file.stat()).isFile()) throw new Error(`${path} is not a regular file`);
    channel.answer();
    await pipeline(file.createReadStream({ highWaterMark: READ_CHUNK_BYTES }), channel.resume());
  } finally {
    await file.close();
  }
}

export async function link({ path, target }: { path: string; target: string }): Promise<null> {
  await mkdir(dirname(path), { recursive: true });
  await symlink(target, path);
  return null;
}

/** An agent may have left a link, a file or a read-only folder in a folder's place. */
export async function empty({ folders, except = [] }: { folders: string[]; except?: string[] }): Promise<null> {
  for (const folder of folders.filter((path) => !except.includes(path))) {
    if (!(await lstat(folder).catch(() => undefined))?.isDirectory()) {
      await rm(folder, { force: true });
      continue;
    }
    await chmod(folder, 0o755);
    for (const name of await readdir(folder)) {
      const path = join(folder, name);
      await empty({ folders: [path], except });
      if (!except.some((spared) => `${spared}/`.startsWith(`${path}/`)))
        await rm(path, { recursive: true, force: true });
    }
  }
  return null;
}

/** Follows no link. */
async function* walk(root: string, name: string): AsyncGenerator<FolderEntry> {
  try {
    const stats = await lstat(join(root, name));
    if (stats.isDirectory()) {
      for await (const child of await opendir(join(root, name))) yield* walk(root, join(name, child.name));
    } else {
      yield { name, kind: stats.isFile() ? "file" : stats.isSymbolicLink() ? "link" : "special", size: stats.size };
    }
  } catch (error) {
    if (name === "." && (error as NodeJS.ErrnoException).code === "ENOENT") return;
    yield { name, kind: "unreadable", size: 0 };
  }
}

export async function list({ path, limit }: { path: string; limit: number }): Promise<Listing> {
  const entries: FolderEntry[] = [];
  for await (const entry of walk(path, ".")) {
    if (entries.length === limit) return { entries, more: true };
    entries.push(entry);
  }
  return { entries, more: false };
}

/** Lays a layer over those before it. */
import {
  chmodSync,
  closeSync,
  lstatSync,
  mkdirSync,
  openSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { json } from "node:stream/consumers";
import { createZstdDecompress } from "node:zlib";
import { type Extract, extract } from "tar-stream";
import type { Channel } from "#protocol/multiplexer.ts";
import { REMOVED } from "./pack.ts";
import { bytesOf, held, isUnder, pathOf, signatureOf } from "./survey.ts";

type Entry = Extract extends AsyncIterable<infer Item> ? Item : never;

const CHUNK_BYTES = 256 * 1024;

function remove(path: string): void {
  const stats = lstatSync(bytesOf(path), { throwIfNoEntry: false });
  if (stats) rmSync(bytesOf(path), { recursive: true });
  held.delete(path);
}

/** Without a trip to another thread for each call, which would cost more than a small file's bytes. */
async function write(path: Buffer, content: AsyncIterable<Buffer>): Promise<void> {
  const fd = openSync(path, "w");
  for await (const chunk of content) writeFileSync(fd, chunk);
  closeSync(fd);
}

async function place(entry: Entry): Promise<void> {
  const { name, type, linkname, mode, mtime } = entry.header;
  const path = bytesOf(name);
  if (type !== "directory" || !lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) remove(name);
  if (type === "directory") mkdirSync(path, { recursive: true });
  else if (type === "symlink") symlinkSync(bytesOf(linkname ?? ""), path);
  else await write(path, entry as AsyncIterable<Buffer>);
  // A folder stays writable, or nothing could be put in it.
  if (type !== "symlink") chmodSync(path, type === "directory" ? mode | 0o700 : mode);
  if (type === "file") utimesSync(path, mtime, mtime);
  held.set(name, signatureOf(lstatSync(path)));
}

export async function unpack(request: { roots: string[] }, channel: Channel): Promise<void> {
  const roots = request.roots.map(pathOf);
  const tar = extract();
  const zstd = createZstdDecompress({ chunkSize: CHUNK_BYTES }).on("error", (error) => tar.destroy(error));
  channel.pipe(zstd).pipe(tar);
  try {
    for await (const entry of tar) {
      // A path of over 100 bytes is stored in two parts, and loses its first slash.
      if (entry.header.name !== REMOVED) entry.header.name = entry.header.name.replace(/^\/?/, "/");
      const { name } = entry.header;
      if (roots.includes(name)) mkdirSync(bytesOf(dirname(name)), { recursive: true });
      if (isUnder(roots, name)) await place(entry);
      if (name !== REMOVED) entry.resume();
      else for (const path of (await json(entry)) as string[]) if (isUnder(roots, path)) remove(path);
    }
  } finally {
    channel.unpipe(zstd).resume();
  }
  channel.answer().end();
}

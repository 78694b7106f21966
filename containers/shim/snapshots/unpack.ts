/** Lays a layer over those before it. */
import {
  chmodSync,
  closeSync,
  fchmodSync,
  fstatSync,
  futimesSync,
  lstatSync,
  mkdirSync,
  openSync,
  rmSync,
  type Stats,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { createZstdDecompress } from "node:zlib";
import { type Extract, extract } from "tar-stream";
import type { Channel } from "#multiplexer/multiplexer.ts";
import { inLargePieces } from "./large-pieces.ts";
import { REMOVED } from "./pack.ts";
import { finishLayer, noteRemoved, noteWritten, saved } from "./saved.ts";
import { bytesOf, isUnder, pathOf, signatureOf } from "./survey.ts";

type Entry = Extract extends AsyncIterable<infer Item> ? Item : never;

const CHUNK_BYTES = 1024 * 1024;
const HEADER_BYTES = 512;
/** A tar archive ends with two blocks of zeros, after its last entry. */
const END_MARK = Buffer.alloc(1024);

function remove(path: string): void {
  const stats = lstatSync(bytesOf(path), { throwIfNoEntry: false });
  if (stats) rmSync(bytesOf(path), { recursive: true });
}

function removeSaved(path: string): void {
  // On a second try it is gone already, and its name may by now lead through a link, to a file that must stay.
  if (saved.has(path)) remove(path);
  noteRemoved(path);
}

/**
 * Without a trip to another thread for each call, which would cost more than a small file's bytes. Most files are new, so
 * nothing is looked for before one is made.
 */
async function write(entry: Entry): Promise<Stats> {
  const { name, mode, mtime } = entry.header;
  const create = (): number => openSync(bytesOf(name), "wx");
  let fd: number;
  try {
    fd = create();
  } catch {
    remove(name);
    fd = create();
  }
  try {
    for await (const chunk of entry as AsyncIterable<Buffer>) writeFileSync(fd, chunk);
    fchmodSync(fd, mode);
    futimesSync(fd, mtime, mtime);
    return fstatSync(fd);
  } finally {
    closeSync(fd);
  }
}

async function place(entry: Entry): Promise<Stats> {
  const { name, type, linkname, mode } = entry.header;
  if (type !== "directory" && type !== "symlink") return write(entry);
  const path = bytesOf(name);
  if (type === "symlink" || !lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) remove(name);
  if (type === "symlink") symlinkSync(bytesOf(linkname ?? ""), path);
  else mkdirSync(path, { recursive: true });
  // A folder stays writable, or nothing could be put in it.
  if (type === "directory") chmodSync(path, mode | 0o700);
  return lstatSync(path);
}

export async function unpack(request: { roots: string[] }, channel: Channel): Promise<void> {
  const roots = request.roots.map(pathOf);
  let isAllUnderRoots = true;
  const tar = extract();
  const zstd = createZstdDecompress({ chunkSize: CHUNK_BYTES }).on("error", (error) => tar.destroy(error));
  const input = Readable.from(inLargePieces(channel.iterator({ destroyOnReturn: false }), CHUNK_BYTES), {
    objectMode: false,
  });
  input
    .on("error", (error) => tar.destroy(error))
    .pipe(zstd)
    .pipe(tar);
  // Neither zstd nor tar fails if the input stops between two entries, so the archive's end is checked here.
  let [bytes, entriesEnd, tail] = [0, 0, Buffer.alloc(0)];
  zstd.on("data", (piece: Buffer) => {
    bytes += piece.length;
    tail = Buffer.concat([tail, piece.subarray(-END_MARK.length)]).subarray(-END_MARK.length);
  });
  try {
    for await (const entry of tar) {
      entriesEnd = entry.offset + HEADER_BYTES + (entry.header.size ?? 0);
      // A path of over 100 bytes is stored in two parts, and loses its first slash.
      if (entry.header.name !== REMOVED) entry.header.name = entry.header.name.replace(/^\/?/, "/");
      const { name } = entry.header;
      if (roots.includes(name)) mkdirSync(bytesOf(dirname(name)), { recursive: true });
      for (const path of name === REMOVED ? ((await json(entry)) as string[]) : [name]) {
        if (!isUnder(roots, path)) isAllUnderRoots = false;
        else if (name === REMOVED) removeSaved(path);
        else noteWritten(path, signatureOf(await place(entry)));
      }
      entry.resume();
    }
  } finally {
    input.unpipe(zstd).resume();
  }
  if (bytes < entriesEnd + END_MARK.length || !tail.equals(END_MARK)) throw new Error("The layer is cut short.");
  finishLayer(isAllUnderRoots);
  channel.answer().end();
}

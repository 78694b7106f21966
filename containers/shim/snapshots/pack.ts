/** A layer is a zstd-compressed tar: first the list of paths that have gone, then each path that has changed. */
import { once } from "node:events";
import { closeSync, lstatSync, openSync, readlinkSync, readSync, type Stats } from "node:fs";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { constants, createZstdCompress } from "node:zlib";
import { type Pack, pack as packTar } from "tar-stream";
import type { Channel } from "#multiplexer/multiplexer.ts";
import type { ShimChannels } from "#protocol/shim.ts";
import { inLargePieces } from "./large-pieces.ts";
import { finishLayer, noteRemoved, noteWritten, reopenTop } from "./saved.ts";
import { bytesOf, pending, signatureOf } from "./survey.ts";

export const REMOVED = "removed.json";

/** File times move in ticks of up to this. A second write within the tick of the first would go unnoticed. */
const TICK_MS = 10;
/** Anything smaller costs less to save again than to wait for. */
const WORTH_WAITING_BYTES = 256 * 1024;
const CHUNK_BYTES = 256 * 1024;
/** Tar checks only its headers, so without the checksum a damaged layer could unpack as wrong files. */
const ZSTD_PARAMS = { [constants.ZSTD_c_compressionLevel]: 1, [constants.ZSTD_c_checksumFlag]: 1 };
const UNKNOWN = "";

/** Exactly `size` bytes, even of a file that something is still writing. Its signature then differs next time. */
function* contentOf(fd: number, size: number): Generator<Buffer> {
  for (let at = 0; at < size; at += CHUNK_BYTES) {
    const chunk = Buffer.alloc(Math.min(size - at, CHUNK_BYTES));
    readSync(fd, chunk, 0, chunk.length, at);
    yield chunk;
  }
  closeSync(fd);
}

function inspect(path: string): { stats: Stats; fd?: number; linkname?: string } | undefined {
  try {
    const stats = lstatSync(bytesOf(path));
    if (stats.isFile()) return { stats, fd: openSync(bytesOf(path), "r") };
    if (stats.isSymbolicLink()) return { stats, linkname: readlinkSync(bytesOf(path), "latin1") };
    return stats.isDirectory() ? { stats } : undefined;
  } catch {
    return undefined;
  }
}

async function add(tar: Pack, path: string): Promise<void> {
  const entry = inspect(path);
  // It cannot be read, or has gone since the survey, so the next layer tries again.
  if (!entry) return noteWritten(path, UNKNOWN);
  const { stats, fd, linkname } = entry;
  const header = { name: path, mode: stats.mode & 0o777, mtime: new Date(Math.max(0, stats.mtimeMs)) };
  noteWritten(path, signatureOf(stats));
  if (fd === undefined) return void tar.entry({ ...header, type: linkname ? "symlink" : "directory", linkname });
  if (Date.now() - stats.ctimeMs < TICK_MS) {
    if (stats.size < WORTH_WAITING_BYTES) noteWritten(path, UNKNOWN);
    else await sleep(TICK_MS);
  }
  const sink = tar.entry({ ...header, size: stats.size });
  for (const chunk of contentOf(fd, stats.size)) if (!sink.write(chunk)) await once(sink, "drain");
  await once(sink.end(undefined), "close");
}

async function fill(tar: Pack, merge: boolean): Promise<void> {
  const { changed, removed } = (merge && pending.merged) || pending.alone;
  if (merge) reopenTop();
  // These include the paths that only the top layer held, which a merged layer does not name.
  for (const path of pending.alone.removed) noteRemoved(path);
  tar.entry({ name: REMOVED }, JSON.stringify(removed));
  for (const path of changed) await add(tar, path);
  finishLayer();
  tar.finalize();
}

export async function pack({ merge }: ShimChannels["pack"], channel: Channel): Promise<void> {
  const tar = packTar();
  const zstd = createZstdCompress({ chunkSize: CHUNK_BYTES, params: ZSTD_PARAMS });
  channel.answer();
  // Each write to the compressor is a trip to another thread, and tar makes three for every small file.
  await Promise.all([
    fill(tar, merge),
    pipeline(inLargePieces(tar as AsyncIterable<Buffer>, CHUNK_BYTES), zstd, channel.resume()),
  ]);
}

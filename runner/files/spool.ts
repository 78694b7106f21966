/** Files on the runner's disk, between the container and the gateway: an upload needs its checksum first, and may be repeated. */
import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { SNIFFED_BYTES } from "./sniff.ts";

export interface Spooled {
  size: number;
  sha256: string;
  /** Enough to tell its type by. */
  start: Buffer;
  open(this: void): Readable;
}

export interface SpooledFile extends Spooled {
  path: string;
}

export class Spool {
  readonly #folder: string;
  #count = 0;

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Throws a `RangeError` as soon as the source passes `maxBytes`. */
  async add(source: AsyncIterable<Buffer>, maxBytes: number): Promise<SpooledFile> {
    const path = join(this.#folder, String(this.#count++));
    const hash = createHash("sha256");
    let start = Buffer.alloc(0);
    let size = 0;
    async function* measured(): AsyncGenerator<Buffer> {
      for await (const chunk of source) {
        if ((size += chunk.length) > maxBytes) throw new RangeError(`it is larger than ${maxBytes} bytes`);
        if (start.length < SNIFFED_BYTES) start = Buffer.concat([start, chunk], Math.min(size, SNIFFED_BYTES));
        hash.update(chunk);
        yield chunk;
      }
    }
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    try {
      await pipeline(measured(), createWriteStream(path, { highWaterMark: 1024 * 1024 }));
    } catch (error) {
      await rm(path, { force: true });
      throw error;
    }
    return { path, size, sha256: hash.digest("hex"), start, open: () => createReadStream(path) };
  }

  async clear(): Promise<void> {
    if (this.#count > 0) await rm(this.#folder, { recursive: true, force: true });
  }
}

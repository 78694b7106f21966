/**
 * The gateway's files, in R2. On your own machine R2 is Miniflare's, which passes every byte through the one thread that
 * all objects share. So there a runner's large upload goes to the host's disk (cli/host/large-files.ts), and R2 keeps an
 * empty object in its place, by which it is listed and expires like any other.
 */
import { SHA256_HEADER } from "#protocol/job.ts";
import { sha256Hex } from "../crypto.ts";
import type { Env } from "../env.ts";

const LARGE_BYTES = 1024 * 1024;
const ON_DISK = { onDisk: "1" };

export interface FileBody {
  /** Of the body: the range's, if one was asked for. */
  size: number;
  type: string | undefined;
  body: ReadableStream<Uint8Array>;
  blob(): Promise<Blob>;
}

interface Range {
  offset: number;
  length: number;
}

export interface Upload {
  body: ReadableStream | null;
  size: number;
  sha256: string;
  type: string;
}

async function askDisk(disk: Fetcher, key: string, init: RequestInit): Promise<Response | undefined> {
  const response = await disk.fetch(`http://disk/${await sha256Hex(key)}`, init);
  if (response.ok) return response;
  const reason = await response.text();
  if (response.status === 404) return undefined;
  throw new Error(`The gateway's disk failed: ${reason}`);
}

export class Bucket {
  readonly #r2: R2Bucket;
  readonly #disk: Record<"reader" | "writer", Fetcher> | undefined;

  constructor({ FILES, SALLYPORT_DISK_READER: reader, SALLYPORT_DISK_WRITER: writer }: Env) {
    this.#r2 = FILES;
    this.#disk = reader && writer && { reader, writer };
  }

  async list(prefix: string, limit?: number): Promise<{ keys: string[]; truncated: boolean }> {
    const { objects, truncated } = await this.#r2.list({ prefix, limit });
    return { keys: objects.map(({ key }) => key), truncated };
  }

  /** Rejects with the word "checksum" if the bytes do not match. */
  async upload(key: string, { body, size, sha256, type }: Upload): Promise<void> {
    const httpMetadata = { contentType: type };
    if (!this.#disk || size < LARGE_BYTES) {
      await this.#r2.put(key, body, { sha256, httpMetadata });
      return;
    }
    const mark = (): Promise<unknown> => this.#r2.put(key, "", { httpMetadata, customMetadata: ON_DISK });
    // Before, in case of a crash, and after, in case it was deleted meanwhile: a file with no object would never go.
    await mark();
    await askDisk(this.#disk.writer, key, { method: "PUT", body, headers: { [SHA256_HEADER]: sha256 } });
    await mark();
  }

  /** Undefined if there is no such file. */
  async sizeOf(key: string): Promise<number | undefined> {
    const object = await this.#r2.head(key);
    if (!this.#disk || !object?.customMetadata?.onDisk) return object?.size;
    const response = await askDisk(this.#disk.reader, key, { method: "HEAD" });
    return response && Number(response.headers.get("content-length"));
  }

  async get(key: string, range?: Range): Promise<FileBody | undefined> {
    // R2 refuses a range of the empty object that stands for a file on disk.
    const head = range && this.#disk && (await this.#r2.head(key));
    if (head?.customMetadata?.onDisk) return this.#read(head, range);
    const object = await this.#r2.get(key, { range });
    if (!object) return undefined;
    if (object.customMetadata?.onDisk) return this.#read(object, range);
    const { size, httpMetadata, body } = object;
    const type = httpMetadata?.contentType;
    return { size: range?.length ?? size, type, body: body as FileBody["body"], blob: () => object.blob() };
  }

  async #read({ key, httpMetadata }: R2Object, range: Range | undefined): Promise<FileBody | undefined> {
    const headers = range && { range: `bytes=${range.offset}-${range.offset + range.length - 1}` };
    const response = this.#disk && (await askDisk(this.#disk.reader, key, { headers }));
    if (!response) return undefined;
    const type = httpMetadata?.contentType;
    const blob = async (): Promise<Blob> => (await response.blob()).slice(0, undefined, type);
    return {
      size: Number(response.headers.get("content-length")),
      type,
      body: response.body as FileBody["body"],
      blob,
    };
  }

  /** The disk comes first in case of a crash, and last in case an upload has finished meanwhile. */
  async delete(keys: string[]): Promise<void> {
    const disk = this.#disk?.writer;
    if (!disk) return this.#r2.delete(keys);
    const request = { method: "DELETE", body: JSON.stringify(await Promise.all(keys.map(sha256Hex))) };
    await askDisk(disk, "", request);
    await this.#r2.delete(keys);
    await askDisk(disk, "", request);
  }
}

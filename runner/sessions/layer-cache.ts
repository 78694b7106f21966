/**
 * Copies of the layers that this runner has saved lately, so that a session's next turn here need not download them.
 * The gateway still has every layer, and still says which ones a session holds, so a copy can be lost at any time.
 */
import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { link, mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import type { Logger } from "pino";
import { messageOf } from "#protocol/errors.ts";
import type { Job } from "#protocol/job.ts";
import type { SpooledFile } from "../files/spool.ts";
import { MIB } from "../sandbox/backend.ts";

/** The runner does not hear that a session was deleted, so a copy goes once it has been unused for this long. */
export const KEPT_UNUSED_MS = 3_600_000;
/** Of `runner.cache_mb`. The copies are in the state folder, which may be on a smaller disk than the workspaces. */
const SHARE_OF_CACHE = 1 / 20;
/** Larger pieces wait long enough to leave V8's young generation, and only a full collection would then free them. */
const READ_BYTES = 256 * 1024;

type Owner = Pick<Job, "agent" | "session">;

interface Copy {
  agent: string;
  path: string;
  size: number;
  expiry: NodeJS.Timeout;
}

/** A job finds only the copies of its own agent and session, whatever ids it names. */
function keyOf({ agent, session }: Owner, layer: string): string {
  return JSON.stringify([agent, session?.key, layer]);
}

export class LayerCache {
  readonly #folder: string;
  readonly #logger: Logger;
  /** Least recently used first. */
  readonly #copies = new Map<string, Copy>();
  #bytes = 0;
  #maxBytes = 0;

  /** `folder` must be on the spool's file system, and is emptied with it when a runner starts. */
  constructor(folder: string, logger: Logger) {
    this.#folder = folder;
    this.#logger = logger;
  }

  get usedMb(): number {
    return Math.ceil(this.#bytes / MIB);
  }

  async resize(cacheMb: number): Promise<void> {
    this.#maxBytes = cacheMb * MIB * SHARE_OF_CACHE;
    await this.#trim();
  }

  /** Keeps a spooled layer under a second name, which writes none of its bytes again. Never rejects. */
  async keep(owner: Owner, layer: string, { path: spooled, size }: SpooledFile): Promise<void> {
    if (size > this.#maxBytes) return;
    const [key, path] = [keyOf(owner, layer), join(this.#folder, randomUUID())];
    try {
      await mkdir(this.#folder, { recursive: true, mode: 0o700 });
      await link(spooled, path);
    } catch (error) {
      return this.#logger.warn(`No copy of a session's layer is kept, so it will be downloaded: ${messageOf(error)}`);
    }
    const replaced = this.#remove(key);
    this.#copies.set(key, { agent: owner.agent, path, size, expiry: this.#expiryOf(key) });
    this.#bytes += size;
    await Promise.all([replaced, this.#trim()]);
  }

  has(owner: Owner, layer: string): boolean {
    return this.#copies.has(keyOf(owner, layer));
  }

  /** Gives whether there was a copy and `use` succeeded. A copy that it failed on is removed, unless the run was stopped. */
  async read(
    owner: Owner,
    layer: string,
    use: (copy: Readable) => Promise<void>,
    stop?: AbortSignal,
  ): Promise<boolean> {
    const key = keyOf(owner, layer);
    const copy = this.#copies.get(key);
    if (!copy) return false;
    clearTimeout(copy.expiry);
    this.#copies.delete(key);
    this.#copies.set(key, { ...copy, expiry: this.#expiryOf(key) });
    try {
      // Most layers are small. Each takes one buffer of its own size, and no further read to find its end.
      await use(createReadStream(copy.path, { highWaterMark: Math.min(copy.size, READ_BYTES), end: copy.size - 1 }));
      return true;
    } catch (error) {
      if (stop?.aborted) return false;
      this.#logger.debug(`A copy of a session's layer could not be used: ${messageOf(error)}`);
      await this.#remove(key);
      return false;
    }
  }

  /** Removes one agent's copies, or all. */
  async clear(agent?: string): Promise<void> {
    const copies = [...this.#copies].filter(([, copy]) => (agent ?? copy.agent) === copy.agent);
    await Promise.all(copies.map(([key]) => this.#remove(key)));
  }

  #expiryOf(key: string): NodeJS.Timeout {
    return setTimeout(() => void this.#remove(key), KEPT_UNUSED_MS).unref();
  }

  async #trim(): Promise<void> {
    const removals = [];
    for (const key of this.#copies.keys()) {
      if (this.#bytes <= this.#maxBytes) break;
      removals.push(this.#remove(key));
    }
    await Promise.all(removals);
  }

  async #remove(key: string): Promise<void> {
    const copy = this.#copies.get(key);
    if (!copy) return;
    this.#copies.delete(key);
    this.#bytes -= copy.size;
    clearTimeout(copy.expiry);
    await rm(copy.path, { force: true }).catch((error: unknown) => this.#logger.warn(messageOf(error)));
  }
}

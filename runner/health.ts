/** Whether this machine can run sandboxes at all. While it cannot, the runner says why and keeps trying. */
import { statfs } from "node:fs/promises";
import { messageOf } from "#protocol/errors.ts";
import type { Host } from "./host.ts";
import type { Image } from "./sandbox/image.ts";
import { Images } from "./images/images.ts";
import { proveRestrictions } from "./sandbox/canary.ts";
import { Containers } from "./sandbox/containers.ts";
import type { Engine } from "./sandbox/engine.ts";
import { MIB } from "./sandbox/restrictions.ts";
import { ensureShimVolume } from "./sandbox/shim-volume.ts";
import { Volumes } from "./sandbox/volumes.ts";

const CHECK_EVERY_MS = 2000;
const LONGEST_PAUSE_MS = 30_000;
const MIN_FREE_MB = 16;

export class Health {
  readonly containers: Containers;
  readonly images: Images;
  readonly volumes: Volumes;
  problem: string | undefined;
  /** Set by the first check that passes. */
  shimVolume = "";
  runtime: string | undefined;
  readonly #host: Host;
  readonly #engine: Engine;
  readonly #onChange: () => void;
  readonly #proven = new Map<string | undefined, string>();
  #verifying: Promise<boolean> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #pauseMs = CHECK_EVERY_MS;

  constructor(host: Host, engine: Engine, runnerId: string, onChange: () => void) {
    this.#host = host;
    this.#engine = engine;
    this.#onChange = onChange;
    this.containers = new Containers(engine.docker, runnerId, host.logger);
    this.images = new Images(host, engine);
    const baseImage = (): Promise<Image> => this.images.base();
    this.volumes = new Volumes(engine.docker, this.containers, { runnerId, baseImage, logger: host.logger });
    host.signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  /** The whole check, canary included. Call it when something failed that the machine may be to blame for. */
  verify(): Promise<boolean> {
    return (this.#verifying ??= this.#record(this.#checkAll()).finally(() => (this.#verifying = undefined)));
  }

  /** Resolves once every container and volume that is on its way out is gone. */
  async removalsDone(): Promise<void> {
    await this.volumes.removalsDone();
    await this.containers.removalsDone();
  }

  async settled(): Promise<void> {
    await this.#verifying;
  }

  /** No container of an agent's starts under a runtime that has not passed this. Gives the runtime's name. */
  async prove(runtime: string | undefined): Promise<string> {
    const name =
      this.#proven.get(runtime) ??
      (await proveRestrictions(this.containers, {
        image: await this.images.base(),
        shimVolume: this.shimVolume,
        runtime,
      }));
    this.#proven.set(runtime, name);
    return name;
  }

  async #checkAll(): Promise<void> {
    await this.#checkQuickly();
    await this.containers.removeLeftovers();
    this.shimVolume = await ensureShimVolume(this.containers, await this.images.base(), this.#host.packageRoot);
    this.#host.signal.throwIfAborted();
    this.#proven.clear();
    await this.prove(this.runtime);
  }

  async #checkQuickly(): Promise<void> {
    const { stateDir, signal } = this.#host;
    signal.throwIfAborted();
    await this.#engine.docker.ping().catch((error: unknown) => {
      throw new Error(`The Docker engine at ${this.#engine.address} does not answer: ${messageOf(error)}`);
    });
    const { bavail, bsize } = await statfs(stateDir);
    if (bavail * bsize < MIN_FREE_MB * MIB) {
      throw new Error(`The disk that holds ${stateDir} is full: the runner needs ${MIN_FREE_MB} MiB free.`);
    }
  }

  async #record(check: Promise<void>): Promise<boolean> {
    const problem = await check.then(
      () => undefined,
      (error: unknown) => messageOf(error).slice(0, 2000),
    );
    if (this.#host.signal.aborted) return false;
    const changed = (problem === undefined) !== (this.problem === undefined);
    const reworded = problem !== this.problem;
    this.problem = problem;
    if (changed && problem) this.#host.logger.error(`This runner takes no jobs for now. ${problem}`);
    if (changed && !problem) this.#host.logger.info("This runner takes jobs again.");
    this.#pauseMs = changed || !problem ? CHECK_EVERY_MS : Math.min(this.#pauseMs * 1.5, LONGEST_PAUSE_MS);
    this.#watch();
    if (reworded) this.#onChange();
    return !problem;
  }

  #watch(): void {
    clearTimeout(this.#timer);
    if (this.#host.signal.aborted) return;
    this.#timer = setTimeout(() => {
      const verify = (): void => void this.verify();
      if (this.problem) verify();
      else this.#checkQuickly().then(() => this.#watch(), verify);
    }, this.#pauseMs);
  }
}

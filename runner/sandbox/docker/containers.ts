/** This runner's containers: started with every restriction, and removed for certain. */
import { randomBytes } from "node:crypto";
import type Docker from "dockerode";
import type { Logger } from "pino";
import { z } from "zod";
import { messageOf } from "#protocol/errors.ts";
import type { Container } from "../backend.ts";
import { ShimSession } from "../shim-session.ts";
import { type Engine, removeWithRetries } from "./engine.ts";
import { type DockerSpec, restrictedContainer } from "./restrictions.ts";
import { attach } from "./stdio.ts";

export const RUNNER_LABEL = "sallyport.runner";

const READY_WITHIN_MS = 60_000;
const MAX_SHIM_STDERR_BYTES = 64 * 1024;

export interface DockerContainer extends Container {
  inspect(): Promise<Docker.ContainerInspectInfo>;
}

export class DockerContainers {
  readonly #engine: Engine;
  readonly #runnerId: string;
  readonly #logger: Logger;
  /** By name, which is chosen before creation, so that a container never exists without being listed here. */
  readonly #inUse = new Set<string>();
  readonly #removals = new Map<string, Promise<void>>();

  constructor(engine: Engine, runnerId: string, logger: Logger) {
    this.#engine = engine;
    this.#runnerId = runnerId;
    this.#logger = logger;
  }

  /** The caller removes it with `remove(container.id)`. */
  async create(options: Docker.ContainerCreateOptions): Promise<Docker.Container> {
    const name = `sallyport-${randomBytes(8).toString("hex")}`;
    this.#inUse.add(name);
    try {
      await this.#engine.docker.createContainer({ ...options, name, Labels: { [RUNNER_LABEL]: this.#runnerId } });
      return this.#engine.docker.getContainer(name);
    } catch (error) {
      this.#inUse.delete(name);
      throw error;
    }
  }

  /** Resolves once its shim answers. */
  async start(spec: DockerSpec): Promise<DockerContainer> {
    const { product } = await this.#engine.info();
    const handle = await this.create(restrictedContainer(spec, product));
    let shim: ShimSession | undefined;
    let stderr = "";
    const remove = async (): Promise<void> => {
      shim?.end("The container was removed.");
      await this.remove(handle.id);
    };
    const tooSlow = setTimeout(() => shim?.end("The container did not become ready in time."), READY_WITHIN_MS);
    try {
      const onStderr = (bytes: Buffer): void => {
        if (stderr.length < MAX_SHIM_STDERR_BYTES) stderr += bytes.toString();
        else shim?.end("The container broke the sandbox's protocol.");
      };
      shim = new ShimSession(await attach(handle, onStderr));
      await handle.start();
      await shim.call("listen", { ports: [] }, z.null());
      return { shim, remove, inspect: () => handle.inspect(), ranOutOfMemory: () => ranOutOfMemory(handle) };
    } catch (error) {
      await remove();
      throw new Error(`${messageOf(error)} ${stderr.slice(0, 1000)}`.trim(), { cause: error });
    } finally {
      clearTimeout(tooSlow);
    }
  }

  remove(name: string): Promise<void> {
    if (this.#inUse.delete(name)) {
      this.#removals.set(
        name,
        this.#removeNow(name).finally(() => this.#removals.delete(name)),
      );
    }
    return this.#removals.get(name) ?? Promise.resolve();
  }

  #removeNow(name: string): Promise<void> {
    return removeWithRetries(() => this.#engine.docker.getContainer(name).remove({ force: true, v: true })).catch(
      (error: unknown) =>
        this.#logger.warn({ container: name }, `A container could not be removed yet: ${messageOf(error)}`),
    );
  }

  async list(): Promise<string[]> {
    const filters = { label: [`${RUNNER_LABEL}=${this.#runnerId}`] };
    const listed = await this.#engine.docker.listContainers({ all: true, filters });
    return listed.map(({ Names }) => Names[0]?.replace(/^\//, "") ?? "");
  }

  /** Removes what an earlier life of this runner, or an outage of the engine, left behind. */
  async removeLeftovers(): Promise<void> {
    const leftovers = (await this.list()).filter((name) => !this.#inUse.has(name) && !this.#removals.has(name));
    await Promise.all(leftovers.map((name) => this.#removeNow(name)));
  }

  async removalsDone(): Promise<void> {
    await Promise.all(this.#removals.values());
  }
}

/** Older engines record it only once the container has stopped. */
async function ranOutOfMemory(handle: Docker.Container): Promise<boolean> {
  try {
    await handle.kill().catch(() => {});
    await handle.wait();
    return (await handle.inspect()).State.OOMKilled;
  } catch {
    return false;
  }
}

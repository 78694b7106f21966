/** Sandboxes on an engine that speaks Docker's API. */
import { messageOf } from "#protocol/errors.ts";
import type { Host } from "../../host.ts";
import type { Image } from "../../images/image.ts";
import { Images } from "../../images/images.ts";
import type { Containers, SandboxBackend } from "../backend.ts";
import { proveRestrictions } from "./canary.ts";
import { DockerContainers } from "./containers.ts";
import { adviceOn } from "./engine-info.ts";
import type { Engine } from "./engine.ts";
import type { DockerSpec } from "./restrictions.ts";
import { ensureShimVolume } from "./shim-volume.ts";
import { DockerStorage } from "./storage.ts";
import { DockerVolumes } from "./volumes.ts";

export class DockerBackend implements SandboxBackend {
  readonly containers: Containers;
  readonly images: Images;
  readonly volumes: DockerVolumes;
  readonly storage: DockerStorage;
  readonly #host: Host;
  readonly #engine: Engine;
  readonly #containers: DockerContainers;
  /** Set by `prepare`. */
  #shim: Pick<DockerSpec, "shimVolume" | "hostsFile"> = { shimVolume: "" };
  /** The runtimes that have passed the canary with a `hostsFile`. */
  readonly #takeHostsFile = new Set<string | undefined>();

  constructor(host: Host, engine: Engine, runnerId: string) {
    const containers = new DockerContainers(engine, runnerId, host.logger);
    this.#host = host;
    this.#engine = engine;
    this.#containers = containers;
    this.containers = {
      start: (spec) => {
        const { shimVolume, hostsFile } = this.#shim;
        return containers.start({ ...spec, shimVolume, ...(this.#takeHostsFile.has(spec.runtime) && { hostsFile }) });
      },
      list: () => containers.list(),
      removalsDone: () => containers.removalsDone(),
    };
    this.images = new Images(host, engine);
    this.storage = new DockerStorage(host, engine, runnerId, () => this.#shim.shimVolume);
    const baseImage = (): Promise<Image> => this.images.base();
    this.volumes = new DockerVolumes(engine, containers, { runnerId, baseImage, logger: host.logger });
  }

  ping(): Promise<void> {
    return this.#engine.ping();
  }

  prepare(): Promise<void> {
    return this.#withAdvice(async () => {
      await this.#containers.removeLeftovers();
      const shimVolume = await ensureShimVolume(this.#containers, await this.images.base(), this.#host.packageRoot);
      const { Mountpoint } = await this.#engine.docker.getVolume(shimVolume).inspect();
      // Podman sets no network up for a container that has none, so there is nothing to save.
      const isDocker = (await this.#engine.info()).product === "Docker";
      this.#shim = { shimVolume, hostsFile: isDocker ? `${Mountpoint}/hosts` : undefined };
    });
  }

  async checkIsolation(runtime: string | undefined): Promise<string> {
    const { product, defaultRuntime } = await this.#engine.info();
    // Podman's API takes a runtime's name and ignores it.
    if (product === "Podman" && runtime && runtime !== defaultRuntime) {
      throw new Error(
        `Podman runs every container with ${defaultRuntime}, and cannot be asked for ${runtime}. ` +
          `Set \`runtime = "${runtime}"\` in its containers.conf, and restart its service.`,
      );
    }
    return this.#withAdvice(async () => {
      await this.#prove(runtime);
      return runtime ?? defaultRuntime;
    });
  }

  /** An engine may refuse to mount a single file, and a runtime may need the engine's network code. Those get the slower start. */
  async #prove(runtime: string | undefined): Promise<void> {
    const { shimVolume, hostsFile } = this.#shim;
    const spec = { image: await this.images.base(), shimVolume, runtime };
    if (!hostsFile) return proveRestrictions(this.#containers, spec);
    try {
      await proveRestrictions(this.#containers, { ...spec, hostsFile });
      this.#takeHostsFile.add(runtime);
    } catch (error) {
      this.#takeHostsFile.delete(runtime);
      await proveRestrictions(this.#containers, spec);
      this.#host.logger.info(`Containers start more slowly here, through Docker's network code: ${messageOf(error)}`);
    }
  }

  async #withAdvice<Value>(work: () => Promise<Value>): Promise<Value> {
    const info = await this.#engine.info();
    return work().catch((error: unknown) => {
      const advice = adviceOn(messageOf(error), info);
      throw advice ? new Error(`${messageOf(error)}\n${advice}`, { cause: error }) : error;
    });
  }
}

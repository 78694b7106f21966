/** Everything that a container is denied, in one place. canary.ts checks that the engine honours it. */
import type Docker from "dockerode";
import { HOSTNAME, PATHS } from "#protocol/shim.ts";
import { type ContainerSpec, type Disk, MIB } from "../backend.ts";
import { AGENT_ID, scratchFolders, SHIM_FLAGS, SHIM_NODE, shimEnvironment } from "../layout.ts";
import type { EngineInfo } from "./engine-info.ts";

export interface DockerSpec extends ContainerSpec {
  shimVolume: string;
  /**
   * The engine's path to the `hosts` file in that volume. With it, the engine's network code is left out, which is a third
   * of what a container costs. The runtime still makes an empty network namespace, but nobody writes /etc/hosts.
   */
  hostsFile?: string;
}

/** The runner holds the container's stdio, and its stdin closes when the runner lets go. */
export const ATTACHED = { OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true };

type Product = EngineInfo["product"];

/** The options that make a tmpfs empty, and the agent's own. Podman refuses `uid=`; its `U` means the container's user. */
export const EMPTY_AND_OWNED: Record<Product, string> = {
  Docker: `uid=${AGENT_ID},gid=${AGENT_ID}`,
  Podman: "U,notmpcopyup",
};

/**
 * Unless something else is mounted there, Podman makes /run and /var/tmp writable with no limit, and fills /run/secrets
 * from its host, as Red Hat's systems do with their subscription's keys.
 */
const CLOSED_ON_PODMAN = { "/run": "ro", "/var/tmp": "ro", "/run/secrets": "ro,notmpcopyup" };

function scratchMounts(spec: ContainerSpec, product: Product): Record<string, string> {
  const options = (megabytes: number): string => `rw,exec,nosuid,nodev,size=${megabytes}m,${EMPTY_AND_OWNED[product]}`;
  return {
    ...(product === "Podman" && CLOSED_ON_PODMAN),
    ...Object.fromEntries(scratchFolders(spec).map(({ path, megabytes }) => [path, options(megabytes)])),
  };
}

/** For `Binds`. Podman ignores `NoCopy` in `Mounts`, and would fill an empty volume from the image. */
export function volumeBinds(disk: Disk, { under = "", readOnly = false } = {}): string[] {
  return Object.entries(disk).map(([folder, name]) => `${name}:${under}${folder}:${readOnly ? "ro" : "rw"},nocopy`);
}

export function restrictedContainer(spec: DockerSpec, product: Product): Docker.ContainerCreateOptions {
  const { image, limits, disk, diskMb, hostsFile } = spec;
  const largestFile = diskMb ? [{ Name: "fsize", Soft: diskMb * MIB, Hard: diskMb * MIB }] : [];
  return {
    Image: image.id,
    Entrypoint: SHIM_NODE,
    Cmd: [...SHIM_FLAGS, "--disable-sigusr1"],
    Env: shimEnvironment(image),
    User: `${AGENT_ID}:${AGENT_ID}`,
    WorkingDir: "/",
    Hostname: HOSTNAME,
    Healthcheck: { Test: ["NONE"] },
    ...ATTACHED,
    ...(hostsFile && { NetworkDisabled: true }),
    HostConfig: {
      NetworkMode: "none",
      ExtraHosts: [`${HOSTNAME}:127.0.0.1`],
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges"],
      IpcMode: "private",
      Init: true,
      Runtime: spec.runtime,
      Memory: limits.memory_mb * MIB,
      MemorySwap: limits.memory_mb * MIB,
      NanoCpus: Math.round(limits.cpus * 1e9),
      PidsLimit: limits.pids,
      // A host that pipes core dumps to a program would write them to its own disk.
      Ulimits: [{ Name: "core", Soft: 0, Hard: 0 }, ...largestFile],
      Tmpfs: scratchMounts(spec, product),
      Binds: [`${spec.shimVolume}:${PATHS.shim}:ro`, ...volumeBinds(disk ?? {})],
      ...(hostsFile && { Mounts: [{ Type: "bind", Source: hostsFile, Target: "/etc/hosts", ReadOnly: true }] }),
      // Any other driver writes all that crosses stdio to the engine's disk.
      LogConfig: { Type: "none", Config: {} },
    },
  };
}

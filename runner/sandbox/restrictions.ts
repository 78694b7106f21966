/** Everything that a container is denied, in one place. canary.ts checks that the engine honours it. */
import type Docker from "dockerode";
import type { ContainerLimits } from "#protocol/config/container-agent.ts";
import { HOSTNAME, PATHS } from "#protocol/shim.ts";
import type { Image } from "./image.ts";

/** Volumes that take the place of a container's folders in memory: each volume's name, by its folder. */
export type Disk = Record<string, string>;

export interface ContainerSpec {
  image: Image;
  shimVolume: string;
  limits: ContainerLimits;
  disk?: Disk;
  /** The most that `disk` may hold. No one file can pass it, and `Volumes.watch` sees to the whole. */
  diskMb?: number;
  /** The engine's default, unless given. */
  runtime?: string;
}

export const MIB = 1024 * 1024;

const LIBRARIES = `${PATHS.shim}/lib`;
export const SHIM_NODE = [`${LIBRARIES}/ld.so`, "--library-path", LIBRARIES, `${LIBRARIES}/node`];
/** The snapshot's compiled code counts only under the flags that it was made with. */
export const SHIM_FLAGS = [
  "--v8-pool-size=1",
  "--max-semi-space-size=1",
  "--expose-gc",
  `--snapshot-blob=${PATHS.shim}/shim.blob`,
];

/** The runner holds the container's stdio, and its stdin closes when the runner lets go. */
export const ATTACHED = { OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true };

export const AGENT_ID = 1000;
const SCRATCH_FOLDERS = [PATHS.workspace, PATHS.home, PATHS.artifacts, PATHS.inputs, PATHS.tmp];
const RUNNER_FOLDER_MB = 8;
const EMPTY_VOLUME = { NoCopy: true } as Docker.MountSettings["VolumeOptions"];

/** The image's settings for its own Node and loader must not reach the shim's. The agent still gets them. */
function shimEnvironment(image: Image): string[] {
  const blanked = Object.keys(image.env).filter((name) => /^(NODE_|LD_|UV_)/.test(name));
  return [...blanked.map((name) => `${name}=`), "OPENSSL_CONF=/dev/null", "UV_THREADPOOL_SIZE=2"];
}

function scratchMounts({ image, limits, disk }: ContainerSpec): Record<string, string> {
  const options = (megabytes: number): string =>
    `rw,exec,nosuid,nodev,size=${megabytes}m,uid=${AGENT_ID},gid=${AGENT_ID}`;
  // A VOLUME of the image would otherwise be unlimited space on the engine's disk.
  const folders = [...SCRATCH_FOLDERS, ...image.volumes.map((path) => path.replace(/(?<=.)\/$/, ""))];
  const inMemory = folders.filter((path) => !disk?.[path]);
  return {
    ...Object.fromEntries(inMemory.map((path) => [path, options(limits.disk_mb)])),
    [PATHS.runner]: options(RUNNER_FOLDER_MB),
  };
}

export function volumeMounts(disk: Disk, { under = "", readOnly = false } = {}): Docker.MountSettings[] {
  return Object.entries(disk).map(([folder, name]) => ({
    Type: "volume",
    Source: name,
    Target: under + folder,
    ReadOnly: readOnly,
    VolumeOptions: EMPTY_VOLUME,
  }));
}

export function restrictedContainer(spec: ContainerSpec): Docker.ContainerCreateOptions {
  const { image, limits, disk, diskMb } = spec;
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
      Tmpfs: scratchMounts(spec),
      Mounts: disk && volumeMounts(disk),
      Binds: [`${spec.shimVolume}:${PATHS.shim}:ro`],
      // Any other driver writes all that crosses stdio to the engine's disk.
      LogConfig: { Type: "none", Config: {} },
    },
  };
}

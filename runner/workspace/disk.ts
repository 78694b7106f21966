/**
 * A workspace on the engine's disk, for a repository too large for memory. Docker cannot cap a volume on most file
 * systems, so a second container, which the agent cannot reach, measures it and says when it must end.
 */
import { once } from "node:events";
import type { Duplex } from "node:stream";
import type Docker from "dockerode";
import { PATHS } from "#protocol/shim.ts";
import { AGENT_ID, type Disk, MIB } from "../sandbox/restrictions.ts";
import { attach } from "../sandbox/stdio.ts";

interface Engine {
  create(options: Docker.ContainerCreateOptions): Promise<Docker.Container>;
  remove(name: string): Promise<void>;
}

/** A file that is deleted while open is not seen by du, so the disk's own free space is watched too. */
const MIN_FREE_MB = 256;

/** It rests three times as long as it measured, and ends when its stdin closes, as it does when the runner dies. */
const METER = `
chown ${AGENT_ID}:${AGENT_ID} ${PATHS.workspace} && echo ready || exit
while :; do
  SECONDS=0
  [ "$(du -sxm ${PATHS.workspace} 2>/dev/null | cut -f1)" -le "$1" ] || exec echo over
  [ "$(df -m --output=avail ${PATHS.workspace} | tail -1)" -ge ${MIN_FREE_MB} ] || exec echo full
  read -rt "$((SECONDS * 3)).5"
  [ $? -gt 128 ] || exit
done`;

function verdictOf(said: string, { megabytes }: Disk): string {
  if (said.includes("over")) return `The workspace grew past its ${megabytes} MB (workspace.disk_mb).`;
  if (said.includes("full")) return `The disk that holds the workspace has under ${MIN_FREE_MB} MB free.`;
  return "The size of the workspace could no longer be measured.";
}

/** Resolves, once the agent may write to the volume of `container`, with what removes the meter. */
export async function startMeter(
  containers: Engine,
  container: string,
  disk: Disk,
  onEnd: (why: string) => void,
): Promise<() => Promise<void>> {
  const meter = await containers.create({
    Image: disk.meterImage,
    User: "0:0",
    Entrypoint: ["bash", "-c", METER, "bash", String(disk.megabytes)],
    Cmd: [],
    OpenStdin: true,
    StdinOnce: true,
    AttachStdin: true,
    AttachStdout: true,
    HostConfig: {
      NetworkMode: "none",
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      CapAdd: ["CHOWN", "DAC_READ_SEARCH"],
      SecurityOpt: ["no-new-privileges"],
      Memory: 256 * MIB,
      VolumesFrom: [container],
      LogConfig: { Type: "none", Config: {} },
    },
  });
  let stdio: Duplex | undefined;
  const remove = (): Promise<void> => {
    stdio?.destroy();
    return containers.remove(meter.id);
  };
  try {
    let said = "";
    const ended = new AbortController();
    stdio = await attach(meter, () => {});
    stdio.on("data", (bytes: Buffer) => (said += bytes.toString()));
    stdio.once("close", () => {
      ended.abort();
      onEnd(verdictOf(said, disk));
    });
    await Promise.all([once(stdio, "data", { signal: ended.signal }), meter.start()]);
    return remove;
  } catch (error) {
    await remove();
    throw new Error("The workspace's disk volume could not be prepared.", { cause: error });
  }
}

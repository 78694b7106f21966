/** The most that a container's stdio can carry: bytes through `cat`, in a container that is already running. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable } from "node:stream";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { BASE_IMAGE } from "#test/support/runner.ts";
import { dockerRunArguments } from "./docker-run.ts";
import { millisecondsFor } from "../measure.ts";

export async function millisecondsThroughCat(chunks: Buffer[]): Promise<number> {
  const args = [...dockerRunArguments(BASE_IMAGE, containerLimitsSchema.parse({})), "cat"];
  const docker = spawn("docker", args, { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(docker, "exit");
  docker.stdin.write("\n");
  await once(docker.stdout, "data");
  let missing = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  const ms = await millisecondsFor(() => {
    Readable.from(chunks).pipe(docker.stdin, { end: false });
    const all = new Promise<void>((resolve) => {
      docker.stdout.on("data", (chunk: Buffer) => (missing -= chunk.length) === 0 && resolve());
    });
    return Promise.race([all, exited]);
  });
  docker.stdin.end();
  await exited;
  assert.equal(missing, 0);
  return ms;
}

/** The most that a container's stdio can carry: bytes into an ordinary program, in a container that is already running. */
import assert from "node:assert/strict";
import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, type Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { BASE_IMAGE } from "#test/support/runner.ts";
import { millisecondsFor } from "../measure.ts";
import { dockerRunArguments } from "./docker-run.ts";

type Attached = ChildProcessByStdio<Writable, Readable, null>;

/** Times `work` once the program has printed something. The program must then exit well. */
export async function timeIn(argv: string[], work: (docker: Attached) => Promise<unknown>): Promise<number> {
  const args = [...dockerRunArguments(BASE_IMAGE, containerLimitsSchema.parse({})), ...argv];
  const docker = spawn("docker", args, { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(docker, "exit");
  await once(docker.stdout, "data");
  const ms = await millisecondsFor(() => Promise.race([work(docker), exited]));
  docker.stdin.end();
  assert.deepEqual(await exited, [0, null]);
  return ms;
}

export async function millisecondsThroughCat(chunks: Buffer[]): Promise<number> {
  let missing = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  const ms = await timeIn(["sh", "-ec", "echo; exec cat"], ({ stdin, stdout }) => {
    Readable.from(chunks).pipe(stdin, { end: false });
    return new Promise<void>((resolve) => {
      stdout.on("data", (chunk: Buffer) => (missing -= chunk.length) === 0 && resolve());
    });
  });
  assert.equal(missing, 0);
  return ms;
}

export function archiveOf(files: Buffer[]): Promise<Buffer> {
  const archive = pack();
  files.forEach((content, index) => archive.entry({ name: `part${index}` }, content));
  archive.finalize();
  return buffer(archive);
}

export function millisecondsToUntar(archive: Buffer): Promise<number> {
  return timeIn(["sh", "-ec", "cd /workspace; echo; tar -x; echo"], ({ stdin, stdout }) => {
    stdin.end(archive);
    return once(stdout, "data");
  });
}

/** The same with the archive in the container already, which is the unpacking alone. */
export function millisecondsToUntarInside(files: number, bytes: number): Promise<number> {
  const fill = `head -c ${files * bytes} /dev/urandom | split -a 4 -b ${bytes} - part`;
  const before = `cd /workspace; ${fill}; tar -cf /tmp/a.tar .; rm part*`;
  return timeIn(["sh", "-ec", `${before}; echo; read -r go; tar -xf /tmp/a.tar; echo`], ({ stdin, stdout }) => {
    stdin.write("\n");
    return once(stdout, "data");
  });
}

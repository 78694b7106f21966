/** The most that a container's stdio can carry: bytes into an ordinary program, in a container that is already running. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { type Duplex, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { findEngine } from "#runner/sandbox/docker/engine.ts";
import { restrictedContainer } from "#runner/sandbox/docker/restrictions.ts";
import { attach } from "#runner/sandbox/docker/stdio.ts";
import { BASE_IMAGE, cleanEnv, packageRoot, testLogger } from "#test/support/runner.ts";
import { millisecondsFor } from "../measure.ts";
import { dockerRunArguments } from "./docker-run.ts";

const LIMITS = containerLimitsSchema.parse({});

/** Through the `docker` command. */
export async function millisecondsThroughCat(chunks: Buffer[]): Promise<number> {
  const args = [...dockerRunArguments(BASE_IMAGE, LIMITS), "cat"];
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

/** Times `work` once the program has printed something. Its stdio is attached as the runner's is, with no command between. */
export async function timeIn(argv: string[], work: (stdio: Duplex) => Promise<unknown>): Promise<number> {
  const { logger } = testLogger();
  const host = { env: cleanEnv(), stateDir: tmpdir(), packageRoot, logger, signal: new AbortController().signal };
  const image = { name: BASE_IMAGE, id: BASE_IMAGE, env: {}, volumes: [] };
  const { HostConfig, ...options } = restrictedContainer({ image, shimVolume: "", limits: LIMITS }, "Docker");
  const { docker } = await findEngine(host);
  const own = { Entrypoint: argv, Cmd: [], HostConfig: { ...HostConfig, Binds: [] } };
  const container = await docker.createContainer({ ...options, ...own });
  try {
    const stdio = await attach(container, (bytes) => process.stderr.write(bytes));
    await Promise.all([once(stdio, "data"), container.start()]);
    const exited = (container.wait() as Promise<{ StatusCode: number }>).then(({ StatusCode }) => StatusCode);
    const failed = exited.then((code) => assert.equal(code, 0)).then(() => new Promise(() => {}));
    const ms = await millisecondsFor(() => Promise.race([work(stdio), failed]));
    stdio.destroy();
    await exited;
    return ms;
  } finally {
    await container.remove({ force: true });
  }
}

export function archiveOf(files: Buffer[]): Promise<Buffer> {
  const archive = pack();
  files.forEach((content, index) => archive.entry({ name: `part${index}` }, content));
  archive.finalize();
  return buffer(archive);
}

export function millisecondsToUntar(archive: Buffer): Promise<number> {
  return timeIn(["sh", "-ec", "cd /workspace; echo; tar -x; echo"], (stdio) => {
    stdio.end(archive);
    return once(stdio, "data");
  });
}

/** The same with the archive in the container already, which is the unpacking alone. */
export function millisecondsToUntarInside(files: number, bytes: number): Promise<number> {
  const fill = `head -c ${files * bytes} /dev/urandom | split -a 4 -b ${bytes} - part`;
  const before = `cd /workspace; ${fill}; tar -cf /tmp/a.tar .; rm part*`;
  return timeIn(["sh", "-ec", `${before}; echo; read -r go; tar -xf /tmp/a.tar; echo`], (stdio) => {
    stdio.write("\n");
    return once(stdio, "data");
  });
}

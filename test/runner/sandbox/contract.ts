/** What every `SandboxBackend` must do, tried on the real thing. */
import { spawn } from "node:child_process";
import { createHash, randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { buffer, text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { runnerSettingsSchema } from "#protocol/config/runner.ts";
import { PATHS } from "#protocol/shim.ts";
import { type Image, type ImageSource, USUAL_PATH } from "#runner/images/image.ts";
import { type Container, type ContainerSpec, type Disk, MIB, type SandboxBackend } from "#runner/sandbox/backend.ts";
import { findBackend } from "#runner/sandbox/backends.ts";
import { ShimClient } from "#runner/sandbox/shim-client.ts";
import { cleanEnv, packageRoot, testLogger } from "#test/support/runner.ts";

export interface Platform {
  /** The config's `[runner]` table. */
  runner?: object;
  /** Added to the runner's clean environment. */
  env?: Record<string, string>;
  /** Where a container with a network would find a listener of this process. */
  hostAddress?: string;
  /** For a backend that builds no images. */
  publish?(source: ImageSource): Promise<unknown>;
  /** Asks the engine or the cluster itself about a container that `list` has named. */
  isRunning(name: string): boolean | Promise<boolean>;
}

const DOCKERFILE = `ARG SALLYPORT_BASE
FROM $SALLYPORT_BASE
ENV GREETING="hello = wörld" NODE_OPTIONS=--no-such-option
VOLUME /var/lib/data
`;
const LIMITS = containerLimitsSchema.parse({ memory_mb: 128, disk_mb: 8 });
const FOLDERS = [PATHS.workspace, PATHS.home];

const clientOf = ({ shim }: Container) => new ShimClient(shim, { env: { PATH: USUAL_PATH } });

/** What a script prints. */
export async function sh(container: Container, script: string) {
  const program = await clientOf(container).spawn({ argv: ["bash", "-c", `exec 2>&1\n${script}`] });
  return (await text(program.stdout)).trim();
}

export async function openBackend({ runner = {}, env }: Pick<Platform, "runner" | "env">, id: string = randomUUID()) {
  const stopping = new AbortController();
  const { logger, logs } = testLogger();
  const host = { env: cleanEnv(env), stateDir: tmpdir(), packageRoot, logger, signal: stopping.signal };
  const backend = (await findBackend(host, runnerSettingsSchema.parse(runner)))(id);
  async function close() {
    stopping.abort();
    await backend.volumes.removalsDone();
    await backend.containers.removalsDone();
  }
  return { backend, logs, close };
}

/** Adds the contract's tests to the file that calls it. */
export function backendContract(setUp: () => Platform | Promise<Platform>) {
  let platform: Platform;
  let backend: SandboxBackend;
  let image: Image;
  /** For the tests that leave it as they found it. */
  let shared: Container;
  const cleanUps: (() => Promise<unknown>)[] = [];

  async function start(spec: Partial<ContainerSpec> = {}) {
    const container = await backend.containers.start({ image, limits: LIMITS, ...spec });
    onTestFinished(() => container.remove());
    return container;
  }

  async function createDisk(source?: Disk) {
    const disk = await backend.volumes.create(FOLDERS, source, undefined, 64);
    cleanUps.push(() => backend.volumes.remove(disk));
    return disk;
  }

  async function otherRunner(id: string) {
    const other = await openBackend(platform, id);
    onTestFinished(other.close);
    return other.backend;
  }

  beforeAll(async () => {
    platform = await setUp();
    const build = await mkdtemp(path.join(tmpdir(), "sallyport-contract-"));
    cleanUps.push(() => rm(build, { recursive: true }));
    await writeFile(path.join(build, "Dockerfile"), DOCKERFILE, { mode: 0o644 });
    const source = { build, copy: [], apt: [] };
    await platform.publish?.(source);
    const opened = await openBackend(platform);
    cleanUps.push(opened.close);
    backend = opened.backend;
    await backend.ping();
    await backend.prepare();
    image = await backend.images.forAgent(source);
    shared = await backend.containers.start({ image, limits: LIMITS });
    cleanUps.push(() => shared.remove());
  });
  afterAll(async () => {
    for (const cleanUp of cleanUps.toReversed()) await cleanUp();
  });

  test("its canary passes, and fails for a runtime that is not there", async () => {
    expect(await backend.checkIsolation(undefined)).toMatch(/\w/);
    await expect(backend.checkIsolation("no-such-runtime")).rejects.toThrow("no-such-runtime");
  });

  test("an image is known by a digest, with its own variables and volumes", () => {
    expect(image.id).toMatch(/[0-9a-f]{64}$/);
    expect(image.env).toMatchObject({ GREETING: "hello = wörld", NODE_OPTIONS: "--no-such-option", PATH: USUAL_PATH });
    expect(Object.keys(image.env).filter((name) => /^(KUBERNETES|HOSTNAME)/.test(name))).toEqual([]);
    expect(image.volumes).toEqual(["/var/lib/data"]);
  });

  test("an agent has no privileges, and writes only to folders of its own, each with a limit", async () => {
    const folders = [...FOLDERS, PATHS.artifacts, PATHS.inputs, PATHS.tmp, "/var/lib/data"];
    const said = await sh(
      shared,
      `echo $(id -u):$(id -g) $HOSTNAME $(awk '/^(CapBnd|NoNewPrivs)/ { print $2 }' /proc/self/status) $(ulimit -Hc)
      for path in /var/tmp/a ${PATHS.shim}/a /etc/hosts; do (: >>$path) 2>/dev/null && echo wrote $path; done
      for folder in ${folders.join(" ")}; do
        [ -O $folder ] && head -c 7M /dev/zero >$folder/a || echo cannot use $folder
        head -c 2M /dev/zero >$folder/b 2>/dev/null && echo overfilled $folder
        rm $folder/a $folder/b
      done`,
    );
    expect(said).toBe("1000:1000 sandbox 0000000000000000 1 0");
  });

  test("an agent finds its own loopback by name", async () => {
    await clientOf(shared).listen([3998], (_, connection) => connection.end("here "));
    expect(await sh(shared, "for name in localhost $HOSTNAME; do cat </dev/tcp/$name/3998; done")).toBe("here here");
  });

  test("an agent cannot reach a listener beside the runner, and the runner takes its loopback's connections", async () => {
    let connections = 0;
    const listener = createServer((socket) => socket.end(String(++connections))).listen(
      0,
      platform.hostAddress ?? "127.0.0.1",
    );
    onTestFinished(() => void listener.close());
    await once(listener, "listening");
    const { address, port } = listener.address() as AddressInfo;
    await clientOf(shared).listen([3999], (_, connection) => connection.end("from the runner"));
    const dial = (to: string) => `timeout 3 bash -c 'cat </dev/tcp/${to}' 2>/dev/null`;
    const said = await sh(shared, `${dial(`${address}/${port}`)}; cat </dev/tcp/127.0.0.1/3999`);
    expect([said, connections]).toEqual(["from the runner", 0]);
  });

  test("bytes cross whole in both directions, and a reader that waits holds the writer back", async () => {
    const bytes = randomBytes(24 * MIB);
    const cat = await clientOf(shared).spawn({ argv: ["sh", "-c", "cat; touch /tmp/done"] });
    cat.stdin.end(bytes);
    await once(cat.stdout, "readable");
    expect(await sh(shared, "[ -e /tmp/done ] || echo held back")).toBe("held back");
    const digest = (data: Buffer) => createHash("sha256").update(data).digest("hex");
    expect(digest(await buffer(cat.stdout))).toBe(digest(bytes));
    expect(await sh(shared, "rm /tmp/done")).toBe("");
  });

  test("killing every process spares the container, and orphans are reaped", async () => {
    await sh(shared, "(sleep 600 &) >/dev/null 2>&1");
    const sleepers = () => sh(shared, "grep -lx sleep /proc/[0-9]*/comm 2>/dev/null | wc -l");
    await expect.poll(sleepers).toBe("1");
    await clientOf(shared).killAll();
    await expect.poll(sleepers).toBe("0");
  });

  test("a container is listed until it is removed, and did not run out of memory unless it did", async () => {
    await backend.containers.removalsDone();
    const before = await backend.containers.list();
    const [modest, greedy] = await Promise.all([start(), start()]);
    expect(await backend.containers.list()).toHaveLength(before.length + 2);
    await sh(greedy, "tail /dev/zero").catch(() => {});
    expect(await Promise.all([modest.ranOutOfMemory(), greedy.ranOutOfMemory()])).toEqual([false, true]);
    await Promise.all([modest.remove(), greedy.remove()]);
    expect(await backend.containers.list()).toEqual(before);
    await expect(sh(modest, "true")).rejects.toMatchObject({ code: "sandbox_error" });
  });

  test("a disk outlasts its container, is copied whole, is searched for secrets, and is held to its size", async () => {
    const original = await createDisk();
    const writer = await start({ disk: original, diskMb: 32 });
    const listing = "find /workspace /home/agent -mindepth 1 -printf '%p %m %U %l\\n' | sort; cat /home/agent/note";
    const written = await sh(
      writer,
      `head -c 20M /dev/urandom >big; mkdir -m 555 fixed; ln -s /nowhere link; echo 'a made-up key' >/home/agent/note
      chmod 700 big; ${listing}`,
    );
    expect(written).toContain("/workspace/big 700 1000");
    await writer.remove();
    const { volumes } = backend;
    const [size, withSecret, copy] = await Promise.all([
      volumes.settle(original, ["another key"]),
      volumes.settle(original, ["another key", "made-up key"]),
      createDisk(original),
    ]);
    expect([Math.floor(size! / 4), withSecret]).toEqual([5, undefined]);

    const reader = await start({ disk: copy, diskMb: 32 });
    expect(await sh(reader, listing)).toBe(written);
    expect(await sh(reader, "{ truncate -s 33M huge; } 2>/dev/null; stat -c %s huge")).toBe("0");
    const verdict = new Promise((resolve) => volumes.watch(copy, 32, reader.shim.ended, resolve));
    await sh(reader, "head -c 20M /dev/urandom >second");
    expect(await verdict).toBe("The workspace grew past its 32 MB (workspace.disk_mb).");

    expect(await volumes.exists(original)).toBe(true);
    await volumes.remove(original);
    expect(await volumes.exists(original)).toBe(false);
  });

  test("a container stops when its runner is killed, and the next life removes what was left, and no other's", async () => {
    const id = randomUUID();
    const request = { id, runner: platform.runner ?? {}, spec: { image, limits: LIMITS } };
    const child = spawn(
      process.execPath,
      [path.join(import.meta.dirname, "doomed-runner.ts"), JSON.stringify(request)],
      {
        env: cleanEnv(platform.env),
        stdio: ["ignore", "ignore", "inherit", "ipc"],
      },
    );
    onTestFinished(() => void child.kill("SIGKILL"));
    const exited = once(child, "exit").then(() => Promise.reject(new Error("The runner ended by itself.")));
    const [{ kept, lost }] = await Promise.race([once(child, "message"), exited]);
    const next = await otherRunner(id);
    const [name = "", ...more] = await next.containers.list();
    expect([await platform.isRunning(name), more]).toEqual([true, []]);

    child.kill("SIGKILL");
    await expect.poll(() => platform.isRunning(name)).toBe(false);
    await next.prepare();
    next.volumes.adopt(kept);
    await next.volumes.removeLeftovers();
    await next.containers.removalsDone();
    expect(await next.containers.list()).toEqual([]);
    expect([await next.volumes.exists(kept), await next.volumes.exists(lost)]).toEqual([true, false]);
    await next.volumes.remove(kept);
    expect(await sh(shared, "echo unharmed")).toBe("unharmed");
  });
}

import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { text } from "node:stream/consumers";
import type Docker from "dockerode";
import { expect, onTestFinished, test } from "vitest";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { Images } from "#runner/images/images.ts";
import { DockerBackend } from "#runner/sandbox/docker/backend.ts";
import { proveRestrictions } from "#runner/sandbox/docker/canary.ts";
import { type DockerContainer, DockerContainers } from "#runner/sandbox/docker/containers.ts";
import { findEngine } from "#runner/sandbox/docker/engine.ts";
import { ensureShimVolume } from "#runner/sandbox/docker/shim-volume.ts";
import { ShimClient } from "#runner/sandbox/shim-client.ts";
import { cleanEnv, packageRoot, testLogger } from "#test/support/runner.ts";
import { configOf, shell, startHarness } from "./harness.ts";

/** Gives the real engine's containers none of the restrictions that are asked for. */
class LaxContainers extends DockerContainers {
  override create({ HostConfig, ...options }: Docker.ContainerCreateOptions) {
    const { Binds, LogConfig } = HostConfig!;
    return super.create({ ...options, User: "0:0", HostConfig: { Binds, LogConfig, NetworkMode: "host" } });
  }
}

test("the canary names every restriction that does not hold", async () => {
  const { logger } = testLogger();
  const host = { env: cleanEnv(), stateDir: tmpdir(), packageRoot, logger, signal: new AbortController().signal };
  const engine = await findEngine(host);
  const strict = new DockerContainers(engine, randomUUID(), logger);
  const lax = new LaxContainers(engine, randomUUID(), logger);
  onTestFinished(() => strict.removalsDone().then(() => lax.removalsDone()));
  const image = await new Images(host, engine).base();
  const shimVolume = await ensureShimVolume(strict, image, packageRoot);

  const failure = await proveRestrictions(lax, { image, shimVolume }).catch(String);
  const always = ["read-only", "other than root", "capabilities", "privileges", "init", "scratch", "memory", "CPU"];
  for (const restriction of [...always, "processes"]) expect(failure).toContain(restriction);
  // Elsewhere the engine's host is a virtual machine, and not the one that the runner listens on.
  expect(failure).toMatch(process.platform === "linux" ? /listener on the host/ : /network interface/);
});

test("a runner whose canary fails takes no jobs and says why, until its config is put right", async () => {
  const { gateway, runner, stop } = await startHarness(configOf([shell("sh")], { runtime: "no-such-runtime" }));
  onTestFinished(stop);
  expect(runner.presence().problem).toContain("no-such-runtime");
  expect(await gateway.offer("sh").freed).toBe(false);
  await runner.reload(configOf([shell("sh")]));
  expect((await gateway.run("sh", { message: "echo well" })).text).toBe("well");
});

test.each([
  ["mounts a file of its own volume", false],
  ["refuses to", true],
])("on an engine that %s, a container has its localhost and no other network", async (_, refuses) => {
  const { logger, logs } = testLogger();
  const host = { env: cleanEnv(), stateDir: tmpdir(), packageRoot, logger, signal: new AbortController().signal };
  const engine = await findEngine(host);
  // Podman has no quicker way to start, and keeps the low ports to root.
  const isDocker = (await engine.info()).product === "Docker";
  const port = isDocker ? 80 : 8080;
  const create = engine.docker.createContainer.bind(engine.docker);
  // The real engine refuses a source that is not there, as an operator's policy may refuse any.
  const spoiled = (mount: Docker.MountSettings) => ({ ...mount, Source: `${mount.Source}-missing` });
  if (refuses) {
    engine.docker.createContainer = ({ HostConfig, ...options }) =>
      create({ ...options, HostConfig: { ...HostConfig, Mounts: HostConfig.Mounts?.map(spoiled) } });
  }
  const backend = new DockerBackend(host, engine, randomUUID());
  await backend.prepare();
  await backend.checkIsolation(undefined);
  const image = await backend.images.base();
  const container = await backend.containers.start({ image, limits: containerLimitsSchema.parse({}) });
  onTestFinished(() => container.remove().then(() => backend.containers.removalsDone()));

  const sandbox = new ShimClient(container.shim, { env: image.env });
  await sandbox.listen([port], (_port, connection) => connection.end("served\n"));
  const script = `cat </dev/tcp/localhost/${port}; grep -lx -e up -e unknown /sys/class/net/*/operstate; tail -n +2 /proc/net/route`;
  const { stdout } = await sandbox.spawn({ argv: ["bash", "-c", script] });
  expect(await text(stdout)).toBe("served\n/sys/class/net/lo/operstate\n");
  const { Config } = await (container as DockerContainer).inspect();
  expect([Config.NetworkDisabled ?? false, logs.join().includes("start more slowly")]).toEqual([
    isDocker && !refuses,
    isDocker && refuses,
  ]);
});

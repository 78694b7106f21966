import { afterAll, beforeAll, expect, test } from "vitest";
import { configOf, type Harness, shell, startHarness } from "#test/runner/harness.ts";
import { docker } from "#test/support/runner.ts";
import { startOwnEngine } from "./own-engine.ts";

let engine: Awaited<ReturnType<typeof startOwnEngine>>;
let stateDisk: Awaited<ReturnType<typeof engine.smallDisk>>;
let it: Harness;

const config = configOf([shell("sh", { warm: 1 })]);
const containerStates = () => docker("--host", engine.host, "ps", "--all", "--format={{.State}}");
const told = () => it.gateway.received.findLast((message) => message.type === "presence");

async function expectProblem(words: RegExp) {
  await expect.poll(() => told()?.problem ?? "").toMatch(words);
  const run = it.gateway.offer("sh");
  expect([await run.freed, run.starts]).toEqual([false, 0]);
}

async function expectRecovery() {
  await expect.poll(() => told()?.problem ?? told()?.agents[0].state).toBe("ready");
  expect((await it.gateway.run("sh", { message: "echo well > /artifacts/a" })).uploads.join()).toBe("well\n");
  await expect.poll(containerStates).toBe("running");
}

beforeAll(async () => {
  engine = await startOwnEngine();
  stateDisk = await engine.smallDisk("state", 20);
  const options = { env: { DOCKER_HOST: engine.host }, stateDir: stateDisk.folder };
  it = await startHarness(config, options);
});
afterAll(async () => {
  await it?.stop();
  await engine?.remove();
});

test("the engine restarts", async () => {
  const run = it.gateway.offer("sh", { message: "echo begun; sleep 600" });
  await expect.poll(() => run.said("text")).toBe("begun");
  await engine.stop();
  expect((await run.ended).error?.code).toBe("sandbox_error");
  await expectProblem(/engine at unix:.* does not answer/);
  await engine.start();
  await expectRecovery();
});

test("the engine's disk fills", async () => {
  // A container that is removed would free the room for the next.
  await it.runner.reload(configOf([]));
  await expect.poll(containerStates).toBe("");
  const disk = await engine.smallDisk("data/containers", 4);
  await disk.fill();
  await it.runner.reload(config);
  await expectProblem(/no space left on device/);
  await disk.free();
  await expectRecovery();
});

test("the runner's disk fills", async () => {
  const run = await it.gateway.run("sh", { message: "head -c 24000000 /dev/zero > /artifacts/big; echo reply" });
  expect([run.text, run.rejected_artifacts[0].reason]).toEqual(["reply", "the runner could not store it (ENOSPC)"]);
  await stateDisk.fill();
  await expectProblem(/disk that holds .* is full/);
  await stateDisk.free();
  await expectRecovery();
});

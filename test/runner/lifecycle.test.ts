import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { containersOf, docker, packageRoot } from "#test/support/runner.ts";
import { configOf, type Harness, shell, startHarness } from "./harness.ts";

const [ownId, otherId] = [randomUUID(), randomUUID()];
let it: Harness;
let stateDir: string;

const warmContainers = () => it.gateway.received.findLast((message) => message.type === "warm")?.agents.sh;

beforeAll(async () => {
  stateDir = await mkdtemp(path.join(tmpdir(), "sallyport-runner-"));
  await writeFile(path.join(stateDir, "runner-id"), ownId);
  const base = (await readFile(path.join(packageRoot, "containers/base/tag"), "utf8")).trim();
  for (const id of [ownId, otherId]) docker("create", "--network=none", `--label=sallyport.runner=${id}`, base);
  it = await startHarness(configOf([shell("sh", { warm: 1 })], { concurrency: 1 }), { stateDir });
});
afterAll(async () => {
  await it.stop();
  docker("rm", ...containersOf(otherId));
  await rm(stateDir, { recursive: true });
});

test("a runner removes its own leftovers, and no other's", async () => {
  await expect.poll(() => containersOf(ownId)).toHaveLength(1);
  expect(docker("inspect", "--format={{.State.Running}}", ...containersOf(ownId))).toBe("true");
  expect(containersOf(otherId)).toHaveLength(1);
});

test("a warm container that dies is replaced", async () => {
  const [victim] = containersOf(ownId);
  docker("kill", victim);
  await expect.poll(() => warmContainers() === 1 && !containersOf(ownId).includes(victim)).toBe(true);
  expect((await it.gateway.run("sh", { message: "echo well" })).text).toBe("well");
});

test("when every other answer is lost, the agent runs once and nothing is doubled", async () => {
  let requests = 0;
  it.gateway.faults.loseAnswer = () => requests++ % 2 === 0;
  const message = "for n in 1 2 3; do echo $n; sleep 0.15; done; cp /inputs/a /artifacts";
  const run = await it.gateway.run("sh", { message, files: { a: Buffer.from("bytes") } });
  it.gateway.faults.loseAnswer = () => false;
  expect([run.starts, run.said("text"), String(run.uploads)]).toEqual([2, "1\n2\n3", "bytes"]);
});

test("an offer past the concurrency is handed back, and a reload leaves a run under way alone", async () => {
  const first = it.gateway.offer("sh", { message: "echo begun; sleep 600" });
  await expect.poll(() => first.said("text")).toBe("begun");
  const second = it.gateway.offer("sh");
  expect([await second.freed, second.starts]).toEqual([false, 0]);

  await it.runner.reload(configOf([shell("sh", { env: { NEW: "config" } })], { concurrency: 2 }));
  expect((await it.gateway.run("sh", { message: "echo $NEW" })).text).toBe("config");
  first.direct({ next: "cancel" });
  expect((await first.ended).error?.code).toBe("cancelled");
});

test("a drain finishes the runs under way and takes no more; a stop then cancels; nothing is left", async () => {
  const short = it.gateway.offer("sh", { message: "sleep 1; echo done" });
  const long = it.gateway.offer("sh", { message: "sleep 600" });
  it.gateway.send({ type: "drain" });
  await short.freed;
  expect((await short.ended).text).toBe("done");
  expect(it.gateway.received.findLast(({ type }) => type === "presence")).toMatchObject({ state: "draining" });
  expect(await it.gateway.offer("sh").freed).toBe(false);

  await Promise.all([it.runner.stop(), it.runner.closed]);
  expect((await long.ended).error).toMatchObject({ code: "cancelled", message: "The runner was stopped." });
  expect(containersOf(ownId)).toEqual([]);
});

test("waiting for a person does not count towards the time limit, and the receipt's facts name the host", async () => {
  const server = createServer((_, response) => response.end("reached")).listen(0, "127.0.0.1");
  await once(server, "listening");
  const network = {
    resolve: async () => ["93.184.216.34"],
    dial: async () => connect((server.address() as AddressInfo).port, "127.0.0.1"),
  };
  const asking = await startHarness(configOf([shell("sh", { timeout_ms: 3000, network: { unlisted: "ask" } })]), {
    network,
  });
  onTestFinished(() => asking.stop().then(() => void server.close()));

  const run = asking.gateway.offer("sh", { message: "curl -s http://new.example/" });
  await expect.poll(() => run.events).toMatchObject([{ type: "approval", kind: "host", subject: "new.example:80" }]);
  await sleep(3100);
  run.direct({ answers: [{ id: (run.events[0] as { id: string }).id, allowed: true, reason: "" }] });
  expect(await run.ended).toMatchObject({
    text: "reached",
    sandbox: { hosts: [{ host: "new.example", allowed: true }] },
  });
});

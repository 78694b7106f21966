import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { globSync } from "node:fs";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import WebSocket from "ws";
import { SallyportClient } from "#client/client.ts";
import { CLOSE_REPLACED, CLOSE_WRONG_PROTOCOL } from "#protocol/link.ts";
import { FakeRunner, type FakeRunnerOptions } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";

const config = (limits = "") => `
limits = { ${limits} }
identities = [{ id = "ada", token_env = "ADA" }]
routing = [{ default_agent = "one" }]
agents = [
  { id = "one", kind = "cli", command = "cat" },
  { id = "safe", kind = "cli", command = "cat", retry = "safe" },
]`;

let gateway: TestGateway;
let runners: FakeRunner[] = [];

async function addRunner(options: FakeRunnerOptions = {}) {
  const runner = await FakeRunner.start(gateway, options);
  runners.push(runner);
  return runner;
}
const holding = { onJob: () => undefined };

async function endOf(id: string) {
  await Array.fromAsync(gateway.client.events(id));
  return gateway.client.getRun(id);
}

beforeAll(async () => {
  gateway = await startGateway({ config: config(), env: { ADA: "ada-token" } });
});
afterEach(async () => {
  for (const runner of runners) runner.stop();
  runners = [];
  await gateway.configure(config());
  await vi.waitUntil(async () => (await gateway.client.listRunners()).length === 0, { timeout: 60_000 });
});
afterAll(() => gateway.stop());

test("a runner holds no more than its concurrency, and identities take turns", async () => {
  const flood = [];
  for (let n = 0; n < 4; n++) flood.push(await gateway.client.createRun({ message: `admin ${n}` }));
  const { id } = await new SallyportClient({ url: gateway.url, token: "ada-token" }).createRun({ message: "ada" });
  // Its first event says that no runner is online, which the pool answers once it has the job.
  await gateway.client.events(id).next();
  const runner = await addRunner({ ...holding, concurrency: 1 });
  const first = await runner.attemptFor("admin 0");
  expect(await gateway.client.listRunners()).toMatchObject([{ id: runner.id, state: "online", active: 1, warm: 0 }]);
  runner.onJob = () => "ok";
  await first.finish();
  await Promise.all(flood.map((run) => endOf(run.id)));
  expect(runner.jobs.map(({ message }) => message)).toEqual(["admin 0", "ada", "admin 1", "admin 2", "admin 3"]);
});

test("a job goes to a runner that has its agent, and by preference to a warm one", async () => {
  await addRunner({ agents: ["safe"], concurrency: 50 });
  await addRunner({ concurrency: 50 });
  const warm = await addRunner();
  warm.send({ type: "warm", agents: { one: 1 }, sessions: [] });
  await expect.poll(async () => (await gateway.client.listRunners()).map((runner) => runner.warm)).toContain(1);
  await gateway.client.createRun({ message: "x", wait: true });
  expect(runners.map(({ jobs }) => jobs.length)).toEqual([0, 0, 1]);
});

test("a session's next turn goes to the runner with its live container, before a warm one", async () => {
  const holder = await addRunner({ concurrency: 1 });
  const turn = () => gateway.client.createRun({ message: "x", session: "live", wait: true });
  await turn();
  const warm = await addRunner();
  warm.send({ type: "warm", agents: { one: 5 }, sessions: [] });
  holder.send({ type: "warm", agents: { safe: 1 }, sessions: [holder.jobs[0]!.session!.key] });
  const shown = async () => (await gateway.client.listRunners()).map((each) => `${each.warm} ${each.active}`).sort();
  await expect.poll(shown).toEqual(["1 0", "5 0"]);
  await turn();
  expect([holder.jobs.length, warm.jobs.length]).toEqual([2, 0]);
});

test("a runner cannot start, release or report on another's attempt", async () => {
  const owner = await addRunner(holding);
  const { id } = await gateway.client.createRun({ message: "x" });
  const attempt = await owner.attemptFor(id);
  const other = await addRunner();
  const post = async (path: string, body: object) => {
    const headers = { authorization: `Bearer ${gateway.runnerToken}` };
    return (await fetch(`${gateway.url}/runner/${path}`, { method: "POST", headers, body: JSON.stringify(body) }))
      .status;
  };
  expect(await post(`runs/${id}/start`, { runner_id: other.id, offer: attempt.offer, timeout_ms: 1000 })).toBe(409);
  expect(await post("attempt/report", { seq: 0, events: [] })).toBe(401);
  other.release(id, attempt.offer, true);
  other.send({ type: "warm", agents: { one: 1 }, sessions: [] });
  await expect.poll(() => gateway.client.listRunners()).toContainEqual(expect.objectContaining({ warm: 1 }));
  expect(await gateway.client.listRunners()).toContainEqual(expect.objectContaining({ id: owner.id, active: 1 }));
  await attempt.finish({ text: "its own" });
  expect((await endOf(id)).text).toBe("its own");
});

test("a started run outlives a cut link and a restart of the gateway", async () => {
  const runner = await addRunner(holding);
  const { id } = await gateway.client.createRun({ message: "x" });
  const attempt = await runner.attemptFor(id);
  const spare = await addRunner();
  runner.cut();
  await gateway.restart();
  await attempt.finish({ text: "done" });
  expect(await endOf(id)).toMatchObject({ status: "succeeded", text: "done" });
  expect([runner.jobs.length, spare.jobs.length]).toEqual([1, 0]);
});

test("a job that was offered but never started goes to another runner", async () => {
  const socket = new WebSocket(`${gateway.url}/runner/link`, {
    headers: { authorization: `Bearer ${gateway.runnerToken}` },
  });
  await once(socket, "open");
  const agents = [{ id: "one", state: "ready", config_hash: "x" }];
  socket.send(
    JSON.stringify({
      type: "hello",
      protocol: 1,
      runner_id: "flaky",
      version: "x",
      active: [],
      state: "online",
      concurrency: 1,
      agents,
    }),
  );
  await once(socket, "message");
  const offered = once(socket, "message");
  const { id } = await gateway.client.createRun({ message: "x" });
  await offered;
  await addRunner();
  socket.terminate();
  expect((await endOf(id)).status).toBe("succeeded");
});

test("a run that its runner disowns is lost, and is repeated only if that is safe", async () => {
  const crashed = await addRunner({ ...holding, id: "same" });
  const [plain, safe] = [
    await gateway.client.createRun({ message: "x" }),
    await gateway.client.createRun({ agent: "safe", message: "y" }),
  ];
  const stale = [await crashed.attemptFor(plain.id), await crashed.attemptFor(safe.id)];
  const restarted = await addRunner({ ...holding, id: "same" });
  await expect.poll(() => crashed.closeCode).toBe(CLOSE_REPLACED);
  const second = await restarted.attemptFor(safe.id);
  expect((await endOf(plain.id)).error?.code).toBe("runner_lost");

  for (const attempt of stale) await attempt.finish({ text: "too late" });
  await second.finish({ text: "second try" });
  expect(await endOf(plain.id)).toMatchObject({ status: "failed", text: "" });
  expect((await endOf(safe.id)).text).toBe("second try");
  expect(restarted.jobs).toMatchObject([{ agent: "safe", attempt: 2 }]);
});

test("a started run that never reports is lost at its deadline", async () => {
  await gateway.configure(
    `limits = { runner_grace_ms = 100 }\nagents = [{ id = "one", kind = "cli", command = "cat", timeout_ms = 100 }]`,
  );
  await addRunner(holding);
  expect((await gateway.client.createRun({ message: "x", wait: true })).error?.code).toBe("runner_lost");
  await expect.poll(async () => (await gateway.client.listRunners())[0]?.active).toBe(0);
});

test("a run that no runner takes fails, and one cancelled in the queue never starts", async () => {
  const { id } = await gateway.client.createRun({ message: "cancelled" });
  expect((await gateway.client.cancelRun(id)).status).toBe("cancelled");
  await gateway.configure(config("runner_wait_ms = 100"));
  expect((await gateway.client.createRun({ message: "expired", wait: true })).error?.code).toBe("no_runner");
  await gateway.configure(config());
  const runner = await addRunner();
  await gateway.client.createRun({ message: "later", wait: true });
  expect(runner.jobs.map(({ message }) => message)).toEqual(["later"]);
});

test("a runner of another protocol version is told which side to upgrade", async () => {
  const socket = new WebSocket(`${gateway.url}/runner/link`, {
    headers: { authorization: `Bearer ${gateway.runnerToken}` },
  });
  await once(socket, "open");
  socket.send(JSON.stringify({ type: "hello", protocol: 99 }));
  const [code, reason] = await once(socket, "close");
  expect([code, String(reason)]).toEqual([CLOSE_WRONG_PROTOCOL, expect.stringContaining("Upgrade the gateway")]);
});

test("files and run records expire, and are swept from storage", async () => {
  await gateway.configure(config("file_retention_ms = 1500, run_retention_ms = 1500"));
  const marker = `swept-${Date.now()}`;
  await addRunner({ onJob: (attempt) => attempt.addArtifact("a.txt", "text/plain", marker).then(() => "") });
  const run = await gateway.client.createRun({ message: "x", wait: true });
  await expect.poll(async () => (await fetch(run.artifacts[0]!.url)).status).toBe(410);
  await expect.poll(() => gateway.client.getRun(run.id).catch(({ code }) => code)).toBe("not_found");
  await expect.poll(async () => (await gateway.client.listRuns()).runs.map(({ id }) => id)).not.toContain(run.id);
  await expect.poll(() => spawnSync("grep", ["-rq", marker, gateway.stateDir]).status).toBe(1);
});

test("a conversation whose rows have all expired is deleted with its session's files, and can begin again", async () => {
  await gateway.configure(config("run_retention_ms = 1000, session_retention_ms = 1000, dedupe_retention_ms = 1000"));
  const marker = `erased-${Date.now()}`;
  const runner = await addRunner({
    async onJob(attempt) {
      const { id } = (await (await attempt.put("blobs/0", marker)).json()) as { id: string };
      return { text: "done", session: { state: {}, blobs: [id] } };
    },
  });
  const databases = () => globSync(`${gateway.stateDir}/gateway/do/*-Conversation/*.sqlite`);
  const before = databases();
  const turn = () => gateway.client.createRun({ message: "x", session: "brief", wait: true });
  await turn();
  const own = databases().find((file) => !before.includes(file) && !file.endsWith("metadata.sqlite"))!;
  const hasTables = () => spawnSync("grep", ["-qs", "CREATE TABLE runs", own, `${own}-wal`]).status === 0;
  expect(hasTables()).toBe(true);
  await expect.poll(hasTables).toBe(false);
  await expect.poll(() => spawnSync("grep", ["-rq", marker, gateway.stateDir]).status).toBe(1);

  const { id, text } = await turn();
  expect([text, runner.jobs[1]?.session?.saved]).toEqual(["done", undefined]);
  await expect.poll(() => gateway.client.getRun(id).catch(({ code }) => code)).toBe("not_found");
});

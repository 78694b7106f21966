import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { SallyportClient } from "#client/client.ts";
import type { Run } from "#protocol/run.ts";
import type { ScheduleList } from "#protocol/schedule.ts";
import { makeFolder } from "#test/support/cli.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { startListener, type Listener } from "#test/support/listener.ts";

let gateway: TestGateway;
let runner: FakeRunner;
let chat: Listener;

const base = () => `
limits = { message_bytes = 50 }
identities = [{ id = "ada", token_env = "ADA" }, { id = "bob", token_env = "BOB" }, { id = "cy" }]
channels = [{ kind = "mock", token_env = "MOCK", api_url = "${chat.url}" }]
agents = [{ id = "one", kind = "cli", command = "cat" }]
routing = [{ default_agent = "one", allowed_deliveries = [{ channel = "mock" }] }]`;

/** Makes it the only schedule. Its message and its chat are its id. */
function schedule(id: string, fields: Record<string, string> = {}) {
  const keys = Object.entries({ id, cron: "* * * * * *", identity: "ada", message: id, ...fields });
  const lines = keys.map(([key, value]) => `${key} = "${value}"`).join("\n");
  return gateway.configure(`${base()}\n[[schedules]]\n${lines}\ndeliver = [{ channel = "mock", chat = "${id}" }]`);
}

const listed = async (client = gateway.client) =>
  (await client.request<ScheduleList>("GET", "/api/schedules")).schedules;
const outcome = async () => (await listed())[0]!.last_firing?.outcome;
const jobsOf = (id: string) => runner.jobs.filter(({ message }) => message === id);
const heardIn = (id: string) =>
  chat.heard.map(({ body }) => JSON.parse(body)).flatMap((reply) => (reply.chat === id ? reply.text : []));

beforeAll(async () => {
  chat = await startListener();
  gateway = await startGateway({ config: base(), env: { ADA: "ada-token", BOB: "bob-token", MOCK: "mock-token" } });
  runner = await FakeRunner.start(gateway);
});
beforeEach(() => {
  runner.onJob = () => "done";
});
afterAll(async () => {
  runner.stop();
  chat.stop();
  await gateway.stop();
});

test("a schedule fires again and again as its identity, and delivers its answers and failures", async () => {
  runner.onJob = () => (jobsOf("tick").length === 1 ? "done" : { error: { code: "timeout", message: "Too slow." } });
  await schedule("tick");
  await expect.poll(() => heardIn("tick").slice(0, 2)).toEqual(["done", expect.stringContaining("Too slow.")]);
  const receipt = await gateway.client.request("GET", `/api/runs/${jobsOf("tick")[0]!.run_id}/receipt`);
  expect(receipt).toMatchObject({ receipt: { identity: "ada", source: "schedule:tick" } });
});

test("a firing is skipped while the last run is unfinished, unless overlap is allowed", async () => {
  runner.onJob = () => undefined;
  await schedule("slow");
  await runner.attemptFor("slow");
  await expect.poll(outcome).toBe("overlapped");
  expect(jobsOf("slow")).toHaveLength(1);
  await schedule("slow", { overlap: "allow" });
  await expect.poll(() => jobsOf("slow").length).toBeGreaterThan(1);
});

test("firings that were missed while the gateway was down make one run", async () => {
  const first = Math.ceil(Date.now() / 1000) + 4;
  const seconds = [first, first + 1].map((second) => second % 60).join();
  await schedule("down", { cron: `${seconds} * * * * *`, overlap: "allow" });
  await gateway.kill();
  await sleep((first + 2) * 1000 - Date.now());
  await gateway.restart();
  await expect.poll(() => heardIn("down")).toEqual(["done"]);
  await expect.poll(async () => Date.parse((await listed())[0]!.next_at!)).toBeGreaterThan((first + 2) * 1000);
  expect(jobsOf("down")).toHaveLength(1);
});

test("a firing that is refused is told to its chat", async () => {
  await schedule("long", { message: "x".repeat(51) });
  await expect.poll(() => heardIn("long")[0]).toMatch(/did not run.*over 50 bytes/);
  await expect
    .poll(() => listed())
    .toMatchObject([{ last_firing: { outcome: "refused", error: { code: "too_large" } } }]);
});

test("a disabled identity's schedule stops until it is enabled", async () => {
  await gateway.client.request("POST", "/api/identities/cy/disable");
  await schedule("off", { identity: "cy" });
  await expect.poll(() => listed()).toMatchObject([{ next_at: null, last_firing: { outcome: "disabled" } }]);
  await expect(gateway.client.request("POST", "/api/schedules/off/run")).rejects.toMatchObject({ status: 403 });
  expect(jobsOf("off")).toEqual([]);
  await gateway.client.request("POST", "/api/identities/cy/enable");
  await runner.attemptFor("off");
});

test("only its identity and operators list it or run it by hand", async () => {
  await schedule("rare", { cron: "0 9 29 2 *", timezone: "Asia/Tokyo" });
  const [ada, bob] = ["ada-token", "bob-token"].map((token) => new SallyportClient({ url: gateway.url, token }));
  expect(await listed(bob)).toEqual([]);
  await expect(bob!.request("POST", "/api/schedules/rare/run")).rejects.toMatchObject({ status: 404 });
  const run = await gateway.client.request<Run>("POST", "/api/schedules/rare/run");
  expect(run.identity).toBe("ada");
  await expect
    .poll(() => listed(ada))
    .toMatchObject([
      { next_at: expect.stringMatching(/-02-29T00:00:00/), last_run: { id: run.id, status: "succeeded" } },
    ]);
});

test.each([
  [{ cron: "61 * * * *" }, "cron expression"],
  [{ cron: "0 0 31 2 *" }, "never comes"],
  [{ timezone: "Mars/Olympus" }, "time zone"],
])("%j is a config error", async (fields, message) => {
  await expect(schedule("bad", fields)).rejects.toThrow(message);
});

test("the CLI runs a schedule and lists how it went", async () => {
  await schedule("yearly", { cron: "@yearly" });
  const folder = makeFolder();
  onTestFinished(() => folder.remove());
  const env = { SALLYPORT_URL: gateway.url, SALLYPORT_TOKEN: "ada-token" };
  expect(await folder.run(["schedules", "run", "yearly"], { env })).toMatchObject({ code: 0, stdout: "done\n" });
  expect((await folder.run(["schedules", "list"], { env })).stdout).toMatch(
    /yearly +@yearly UTC +ada .* run_\w+ succeeded/,
  );
});

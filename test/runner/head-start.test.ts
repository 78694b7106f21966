/** A plain command starts as its job is offered. Nothing that it does may count unless the job then starts, and fits. */
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { startService } from "#test/support/http-service.ts";
import { containersOf, docker } from "#test/support/runner.ts";
import { configOf, type Harness, startHarness } from "./harness.ts";

let it: Harness;
let service: Awaited<ReturnType<typeof startService>>;
const calls: string[] = [];

/** It does all of its work before it reads its message. */
const script = (url: string) =>
  `echo >>/tmp/starts; curl -sS --proxy "$HTTP_PROXY" --noproxy "" ${url}/call; echo "$(wc -l </tmp/starts) [$(ls /inputs)] [$0]"; cat`;

beforeAll(async () => {
  service = await startService();
  service.handle = ({ url, response }) => (calls.push(url), response.end());
  const network = { allow: [new URL(service.url).host] };
  const eager = { id: "eager", kind: "cli", command: "sh", args: ["-c", script(service.url), "{model}"], network };
  it = await startHarness(
    configOf([
      { ...eager, warm: 0, allow_model_override: true },
      { id: "impatient", kind: "cli", command: "timeout", args: ["5", "cat"], warm: 0 },
      { id: "absent", kind: "cli", command: "nothing", warm: 0 },
    ]),
  );
});
afterEach(async () => {
  calls.length = 0;
  it.gateway.faults.delay = () => undefined;
  await vi.waitUntil(() => containersOf(it.runner.id).length === 0, 60_000);
});
afterAll(() => (service.stop(), it.stop()));

/** Holds the answer to a start request until the command is seen to be dialling. */
function holdStart(then: () => unknown) {
  const isDialling = () => containersOf(it.runner.id).some((id) => docker("top", id).includes("curl -sS --proxy http"));
  it.gateway.faults.delay = async ({ url }) => {
    if (!url!.endsWith("/start")) return;
    while (!isDialling()) await sleep(20);
    await then();
  };
}

test("it runs once, and the connection that it made before the job began is carried", async () => {
  holdStart(() => undefined);
  const run = await it.gateway.run("eager", { plain: true, message: "asked" });
  expect([run.text, calls]).toEqual(["1 [] []\nasked", ["/call"]]);
});

test("it reaches nobody if the job is never started", async () => {
  holdStart(() => Promise.reject(new Error("This run is not waiting to be started.")));
  expect(await it.gateway.offer("eager", { plain: true }).freed).toBe(false);
  expect(calls).toEqual([]);
});

test.each([
  ["brings a file after all", { files: { a: Buffer.from("a") } }, "1 [a] []"],
  ["names a model after all", { model: "large" }, "1 [] [large]"],
])("a job that %s gets a container in which nothing has run", async (_, job, said) => {
  holdStart(() => undefined);
  const run = await it.gateway.run("eager", { plain: true, ...job });
  expect([run.text, calls]).toEqual([said, ["/call"]]);
});

test("one that gave up on its input while the gateway was away is run again in a new container", async () => {
  it.gateway.faults.delay = ({ url }) => (url!.endsWith("/start") ? sleep(6000) : undefined);
  expect((await it.gateway.run("impatient", { plain: true, message: "asked" })).text).toBe("asked");
});

test("a command that cannot start says so as it otherwise would", async () => {
  expect((await it.gateway.run("absent", { plain: true })).error?.message).toContain("the image has no such program");
});

import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { startService } from "#test/support/http-service.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";
import { startStack, type Stack } from "#test/support/stack.ts";

let town: Awaited<ReturnType<typeof startService>>;
let telegram: FakeTelegram;
let stack: Stack;
/** What the town says to each look, until only the last is left. */
let statuses: (object | 500)[];

const calls = () => town.requests.map(({ url, body }) => `${url} ${body}`.trim());

beforeAll(async () => {
  [town, telegram] = [await startService(), await new FakeTelegram().start()];
  town.handle = ({ url, body, response }) => {
    if (url === "/submit" && body.startsWith("{")) return response.end(body);
    if (url === "/submit")
      return response.end(JSON.stringify({ handle: "job-7", state: "queued", text: "Handed to the mayor." }));
    const status = url.startsWith("/status") ? (statuses.length > 1 ? statuses.shift() : statuses[0]) : {};
    return response.writeHead(status === 500 ? 500 : 200).end(JSON.stringify(status));
  };
  const agent = (id: string, extra = "") => `
    [[agents]]
    id = "${id}"
    kind = "orchestrator"
    submit = ["sh", "-c", 'curl -fsS --data-binary @- "$TOWN/submit"']
    status = ["sh", "-c", 'echo report > {artifact_dir}/report.txt; curl -fsS "$TOWN/status/$SALLYPORT_HANDLE"']
    cancel = ["sh", "-c", 'curl -fsS "$TOWN/cancel/$SALLYPORT_HANDLE"']
    status_every_ms = 50
    brokers.TOWN = { url = "${town.url}" }
    ${extra}`;
  const people = `identities = [{ id = "ada", aliases = [{ channel = "telegram", id = 1 }] }]\nrouting = [{ default_agent = "town" }]`;
  const config = [
    "limits = { progress_after_ms = 1 }",
    people,
    telegram.config(),
    agent("town"),
    agent("hasty", "work_timeout_ms = 1\nwarm = 0"),
  ].join("\n");
  stack = await startStack({ config, env: telegram.env });
  telegram.gatewayUrl = stack.url;
});
beforeEach(() => {
  town.requests = [];
  statuses = [{ state: "running", text: "1 of 2" }];
});
afterAll(async () => {
  await Promise.all([stack.stop(), telegram.stop()]);
  town.stop();
});

test("work is submitted once, acknowledged, observed through a restart and a broken look, and delivered", async () => {
  await telegram.say({ from: "1", text: "build it" });
  await expect.poll(() => telegram.textIn("1")).toContain("Handed to the mayor.");
  await expect.poll(() => telegram.textIn("1")).toContain("1 of 2");
  await stack.gateway.restart();
  statuses = [{ state: "running", text: "1 of 2" }, 500, { state: "succeeded", text: "All built." }];
  await expect
    .poll(() => telegram.in("1").filter(({ file }) => file))
    .toMatchObject([{ file: { name: "report.txt" } }]);
  expect(telegram.textIn("1")).toContain("All built.");
  expect(calls().filter((call) => call.startsWith("/submit"))).toEqual(["/submit build it"]);
  const [run] = (await stack.client.listRuns()).runs;
  expect(await Array.fromAsync(stack.client.events(run!.id))).toContainEqual(
    expect.objectContaining({ type: "status", message: "1 of 2" }),
  );
});

test("a stop runs the cancel command, even if it comes during the submit", async () => {
  const { id } = await stack.client.createRun({ agent: "town", message: "x" });
  await expect.poll(async () => (await stack.client.getRun(id)).status).toBe("running");
  await stack.client.cancelRun(id);
  await Array.fromAsync(stack.client.events(id));
  expect([(await stack.client.getRun(id)).status, calls().at(-1)]).toEqual(["cancelled", "/cancel/job-7"]);
});

test("work that takes too long is cancelled, and the orchestrator's word that it failed is final", async () => {
  expect((await stack.client.createRun({ agent: "hasty", message: "x", wait: true })).error?.code).toBe("timeout");
  expect(calls()).toEqual(["/submit x", "/cancel/job-7"]);
  statuses = [{ state: "failed", text: "The build broke." }];
  const { error } = await stack.client.createRun({ agent: "town", message: "x", wait: true });
  expect(error).toMatchObject({ code: "upstream_error", message: "The build broke." });
});

test.each([
  [{ state: "failed", text: "No such rig." }, { error: { code: "upstream_error", message: "No such rig." } }],
  [
    { state: "succeeded", text: "Nothing to do." },
    { status: "succeeded", text: "Nothing to do." },
  ],
  [{ state: "running" }, { error: { message: expect.stringContaining("Give a handle") } }],
])("a submit that prints %j ends the run at once", async (printed, run) => {
  expect(await stack.client.createRun({ agent: "town", message: JSON.stringify(printed), wait: true })).toMatchObject(
    run,
  );
  expect(calls()).toHaveLength(1);
});

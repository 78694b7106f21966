import { afterAll, beforeAll, expect, test } from "vitest";
import { SallyportClient } from "#client/client.ts";
import type { SpendRow } from "#protocol/ledger.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";

const NAMES = ["spender", "hasty", "parallel", "other", "slow", "wordy", "lavish", "done"];

let gateway: TestGateway;
let runner: FakeRunner;
let telegram: FakeTelegram;
const as = (token: string) => new SallyportClient({ url: gateway.url, token });
const spendOf = async (name: string) => (await as(name).request<{ spend: SpendRow[] }>("GET", "/api/spend")).spend;

beforeAll(async () => {
  telegram = await new FakeTelegram().start();
  const identities = NAMES.map(
    (id, n) => `{ id = "${id}", token_env = "${id}", aliases = [{ channel = "telegram", id = ${n + 1} }] }`,
  );
  const config = `
    identities = [${identities.join(", ")}]
    routing = [{ default_agent = "one", allowed_agents = ["*"] }]
    agents = [{ id = "one", kind = "cli", command = "cat" }, { id = "dear", kind = "cli", command = "cat" }]
    budgets = [
      { identity = "spender", usd = 1, warn_at = 0.5 },
      { identity = "hasty", requests_per_minute = 2 },
      { identity = "parallel", concurrent_runs = 2 },
      { identity = "slow", run_minutes = 0.02 },
      { identity = "wordy", tokens = 150 },
      { identity = "lavish", usd = 1 },
      { identity = "done", tokens = 10 },
      { agent = "dear", tokens = 100 },
    ]
    ${telegram.config()}`;
  gateway = await startGateway({
    config,
    env: { ...telegram.env, ...Object.fromEntries(NAMES.map((name) => [name, name])) },
  });
  telegram.gatewayUrl = gateway.url;
  const usage = { input_tokens: 70, output_tokens: 30, cost_usd: 0.6 };
  runner = await FakeRunner.start(gateway, {
    onJob: ({ job }) => (job.message.startsWith("hold") ? undefined : { text: "done", usage }),
  });
});
afterAll(async () => {
  runner.stop();
  await Promise.all([gateway.stop(), telegram.stop()]);
});

test("a budget warns, then stops API and chat alike, and touches nobody else", async () => {
  await as("spender").createRun({ message: "x", wait: true });
  await expect.poll(() => spendOf("spender")).toMatchObject([{ runs: 1, cost_usd: 0.6, input_tokens: 70 }]);
  await telegram.say({ from: "1", text: "second" });
  await expect.poll(() => telegram.textIn("1")).toMatch(/1 US dollars a month for spender is 60% used\.\s+done/);
  await expect.poll(() => spendOf("spender")).toMatchObject([{ runs: 2, cost_usd: 1.2 }]);

  await expect(as("spender").createRun({ message: "third" })).rejects.toMatchObject({
    code: "over_budget",
    status: 429,
  });
  await telegram.say({ from: "1", text: "third" });
  await expect.poll(() => telegram.textIn("1")).toContain("is used up");
  expect(runner.jobs.filter(({ message }) => message === "third")).toEqual([]);
  expect(await spendOf("other")).toEqual([]);
  expect((await as("other").createRun({ message: "x", wait: true })).status).toBe("succeeded");
});

test("an agent's budget is shared by all who use it", async () => {
  await as("other").createRun({ agent: "dear", message: "x", wait: true });
  await expect.poll(async () => (await spendOf("other")).map(({ agent }) => agent)).toContain("dear");
  await expect(gateway.client.createRun({ agent: "dear", message: "x" })).rejects.toThrow(
    "100 tokens a month for the agent dear",
  );
});

test("a rate is answered with Retry-After, and a repeated request is not counted again", async () => {
  const send = (key: string) =>
    fetch(`${gateway.url}/api/runs`, {
      method: "POST",
      headers: { authorization: "Bearer hasty", "content-type": "application/json", "idempotency-key": key },
      body: '{"message":"x"}',
    });
  const answers = [await send("a"), await send("a"), await send("b"), await send("c")];
  expect(answers.map(({ status }) => status)).toEqual([202, 202, 202, 429]);
  expect(Number(answers[3]!.headers.get("retry-after"))).toBeGreaterThan(0);
});

test("a limit on runs at once holds against simultaneous requests, and frees as runs end", async () => {
  const tries = await Promise.allSettled([1, 2, 3, 4].map(() => as("parallel").createRun({ message: "hold" })));
  expect(tries.filter(({ status }) => status === "fulfilled")).toHaveLength(2);
  await (await runner.attemptFor("hold")).finish();
  await expect
    .poll(() =>
      as("parallel")
        .createRun({ message: "x" })
        .then(
          () => "taken",
          ({ code }) => code,
        ),
    )
    .toBe("taken");
});

const TOOL = { type: "tool_call", id: "1", status: "running" } as const;

test("a run is stopped when its minutes are used up, and its work is kept", async () => {
  runner.obeysCancel = false;
  await telegram.say({ from: "5", text: "hold for minutes" });
  const attempt = await runner.attemptFor("hold for minutes");
  await expect.poll(() => attempt.directives.next).toBe("cancel");
  const error = { code: "cancelled", message: "Cancelled." };
  await attempt.finish({ error, kept: true, session: { state: {}, blobs: [] } });
  runner.obeysCancel = true;
  await expect
    .poll(() => telegram.textIn("5"))
    .toContain(
      "one was stopped (over_budget): The budget of 0.02 run minutes a month for slow is used up.\n\nThe work so far is kept. New messages are refused until the budget's period is over, or an operator raises it. After that, another message goes on from there.",
    );
});

test.each([
  ["wordy", { input_tokens: 40, output_tokens: 10, cost_usd: null }, "150 tokens"],
  ["lavish", { input_tokens: 1, output_tokens: 1, cost_usd: 0.5 }, "1 US dollars"],
])("%s is stopped at the first tool after using what earlier runs had left", async (name, usage, cap) => {
  await as(name).createRun({ message: "x", wait: true });
  await expect.poll(() => spendOf(name)).toHaveLength(1);
  const { id } = await as(name).createRun({ message: "hold" });
  const attempt = await runner.attemptFor(id);
  const little = { type: "usage", input_tokens: 1, output_tokens: 1, cost_usd: 0.01 } as const;
  expect((await attempt.report([little, TOOL])).next).toBe("continue");
  expect((await attempt.report([{ type: "usage", ...usage }])).next).toBe("continue");
  expect((await attempt.report([TOOL])).next).toBe("cancel");
  await expect
    .poll(() => as(name).getRun(id))
    .toMatchObject({ status: "failed", usage, error: { code: "over_budget", message: expect.stringContaining(cap) } });
});

test("a run that passes a cap with its last words still gives its answer", async () => {
  const { id } = await as("done").createRun({ message: "hold" });
  const attempt = await runner.attemptFor(id);
  const usage = { type: "usage", input_tokens: 70, output_tokens: 30, cost_usd: null } as const;
  expect((await attempt.report([TOOL, usage])).next).toBe("continue");
  await attempt.finish({ text: "answer" });
  expect(await as("done").getRun(id)).toMatchObject({ status: "succeeded", text: "answer" });
});

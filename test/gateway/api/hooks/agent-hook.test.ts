import { expect, test } from "vitest";
import { FAILURE, useGateway } from "../openai/fixture.ts";

const t = useGateway();

async function hook(body: object, headers: Record<string, string> = { authorization: "Bearer ada-token" }) {
  const response = await fetch(`${t.gateway.url}/hooks/agent`, { method: "POST", headers, body: JSON.stringify(body) });
  return { status: response.status, body: (await response.json()) as { runId: string } };
}

test("a hook is answered with its run's id as soon as the run is stored", async () => {
  t.runner.onJob = () => undefined;
  const { status, body } = await hook({ message: "hi", name: "Mail", agentId: "two", model: "opus", wakeMode: "now" });
  expect([status, body]).toEqual([200, { ok: true, runId: expect.stringMatching(/^run_/) }]);
  const attempt = await t.runner.attemptFor(body.runId);
  expect(attempt.job).toMatchObject({ agent: "two", model: "opus", message: "hi" });
  await attempt.finish();
  expect(await t.gateway.client.getRun(body.runId)).toMatchObject({ identity: "ada", metadata: { name: "Mail" } });
});

test.each([
  ["no token", { message: "x" }, {}, 401],
  ["another's agent", { message: "x", agentId: "two" }, { authorization: "Bearer bob-token" }, 403],
  ["an unknown agent", { message: "x", agentId: "main" }, undefined, 404],
  ["no message", { message: " " }, undefined, 400],
  ["a channel with no chat", { message: "x", channel: "telegram" }, undefined, 400],
  ["a chat that is not granted", { message: "x", channel: "telegram", to: 1 }, undefined, 403],
  ["a persistent session with no key", { message: "x", sessionMode: "persistent" }, undefined, 400],
])("a hook with %s is refused", async (_name, body, headers, status) => {
  expect((await hook(body, headers)).status).toBe(status);
  expect(t.runner.jobs).toEqual([]);
});

test("`sessionKey` names a session, unless the mode is isolated", async () => {
  for (const sessionMode of [undefined, "persistent", "isolated"])
    await hook({ message: "x", sessionKey: "hook:a", sessionMode, waitForCompletion: true });
  const [first, second, third] = t.runner.jobs.map(({ session }) => session?.key);
  expect([second, third]).toEqual([first, undefined]);
  expect(first).toBeDefined();
});

test("an idempotency key counts in the body and in either header", async () => {
  const authorization = "Bearer ada-token";
  const body = { message: "x", waitForCompletion: true };
  const answers = [
    await hook({ ...body, idempotencyKey: "k" }),
    await hook({ ...body, idempotencyKey: "other" }, { authorization, "x-openclaw-idempotency-key": "k" }),
    await hook(body, { "x-openclaw-token": "ada-token", "idempotency-key": "k" }),
  ];
  expect(new Set(answers.map((answer) => answer.body.runId)).size).toBe(1);
  expect(t.runner.jobs).toHaveLength(1);
});

test("`waitForCompletion` tells how the run ended", async () => {
  expect((await hook({ message: "hi", waitForCompletion: true })).body).toMatchObject({
    completion: { status: "ok", replyDisposition: "visible" },
    run: { text: "hi" },
  });
  t.runner.onJob = () => FAILURE;
  expect(await hook({ message: "hi", waitForCompletion: true })).toMatchObject({
    status: 200,
    body: { ok: true, completion: { status: "error", replyDisposition: "empty" } },
  });
});

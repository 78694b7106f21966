/** The official OpenAI client, through the gateway, to a model behind an `openai-compat` agent. */
import { LLMock } from "@copilotkit/aimock";
import OpenAI from "openai";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import type { AgentList } from "#protocol/diagnostics.ts";
import { startService } from "#test/support/http-service.ts";
import { startStack } from "#test/support/stack.ts";

const model = new LLMock({ port: 0 });
let service: Awaited<ReturnType<typeof startService>>;
let stack: Awaited<ReturnType<typeof startStack>>;
let openai: OpenAI;

const tools = [{ type: "function" as const, function: { name: "weather", parameters: { type: "object" } } }];
const user = (content: string) => [{ role: "user" as const, content }];

beforeAll(async () => {
  service = await startService();
  await model.start();
  model.on({ toolCallId: "call_1" }, { content: "Sunny" });
  model.onMessage("Weather?", { toolCalls: [{ id: "call_1", name: "weather", arguments: '{"city":"Oslo"}' }] });
  model.onMessage("Hello", { content: "Hi there", usage: { prompt_tokens: 5, completion_tokens: 2 } });
  const config = `
    limits = { header_wait_ms = 2000 }
    agents = [
      { id = "direct", kind = "openai-compat", endpoint = "${model.url}", model = "small" },
      { id = "lan", kind = "openai-compat", endpoint = "${model.url}", model = "small", via = "runner" },
      { id = "metered", kind = "openai-compat", endpoint = "${model.url}" },
      { id = "guarded", kind = "openai-compat", endpoint = "${model.url}", require_approval = true },
      { id = "raw", kind = "openai-compat", endpoint = "${service.url}" },
      { id = "raw-lan", kind = "openai-compat", endpoint = "${service.url}", via = "runner" },
      { id = "hasty", kind = "openai-compat", endpoint = "${service.url}", timeout_ms = 200 },
    ]
    budgets = [{ agent = "metered", tokens = 5 }]`;
  stack = await startStack({ config });
  openai = new OpenAI({ baseURL: `${stack.gateway.url}/v1`, apiKey: stack.adminToken, maxRetries: 0 });
});
beforeEach(() => {
  model.clearRequests();
  service.requests = [];
  service.handle = () => undefined;
});
afterAll(async () => {
  service.stop();
  await Promise.all([stack.stop(), model.stop()]);
});

const expectRecord = (response: Response) =>
  expect.poll(() => stack.client.getRun(response.headers.get("x-sallyport-run-id")!).catch(() => ({})));

describe.each([
  ["direct", "raw"],
  ["lan", "raw-lan"],
])("%s", (agent, raw) => {
  test("tools and other fields go in, tool calls come out, and their results go back", async () => {
    const stream = openai.chat.completions.stream(
      { model: agent, messages: user("Weather?"), tools, temperature: 0.25 },
      { headers: { "x-session-id": "s" } },
    );
    const [{ message, finish_reason }] = (await stream.finalChatCompletion()).choices;
    expect([finish_reason, message.tool_calls]).toMatchObject([
      "tool_calls",
      [{ function: { arguments: '{"city":"Oslo"}' } }],
    ]);
    expect(model.getLastRequest()?.body).toMatchObject({ model: "small", tools, temperature: 0.25 });
    const messages = [...user("Weather?"), message, { role: "tool" as const, tool_call_id: "call_1", content: "20°" }];
    expect(await openai.chat.completions.create({ model: agent, messages, tools })).toMatchObject({
      model: agent,
      choices: [{ message: { content: "Sunny" } }],
    });
  });

  test("it is recorded as a run, with its usage", async () => {
    const { response } = await openai.chat.completions.create({ model: agent, messages: user("Hello") }).withResponse();
    await expectRecord(response).toMatchObject({
      status: "succeeded",
      agent,
      text: "Hi there",
      usage: { input_tokens: 5, output_tokens: 2 },
    });
  });

  test("a failure under HTTP 200 is an error for the client", async () => {
    service.handle = ({ response }) => response.end('{"error":{"message":"Overloaded"}}');
    await expect(openai.chat.completions.create({ model: raw, messages: user("x") })).rejects.toThrow("Overloaded");
  });

  test.each([
    [429, 429, false],
    [429, 429, true],
    [529, 503, true],
  ])("a model's %i reaches the client as %i with its wait (stream: %s)", async (given, status, stream) => {
    service.handle = ({ response }) =>
      response.writeHead(given, { "retry-after": "7" }).end('{"error":{"message":"Slow down"}}');
    const error = await openai.chat.completions.create({ model: raw, messages: user("x"), stream }).catch((e) => e);
    expect(error).toMatchObject({ status, message: expect.stringContaining("Slow down") });
    expect(error.headers.get("retry-after")).toBe("7");
    await expectRecord(error).toMatchObject({ status: "failed" });
  });

  test("a client tries again by itself after a model's 429", async () => {
    const choices = [{ message: { content: "Now" }, finish_reason: "stop" }];
    service.handle = ({ response }) =>
      service.requests.length === 1
        ? response.writeHead(429, { "retry-after-ms": "1" }).end()
        : response.end(JSON.stringify({ choices }));
    const asked = openai.chat.completions.create({ model: raw, messages: user("x") }, { maxRetries: 1 });
    expect(await asked).toMatchObject({ choices });
  });

  test("a 400 for a bad key is told as a refused key, without the model's words", async () => {
    const error = { code: 400, message: "API key not valid. Please pass a valid API key." };
    service.handle = ({ response }) => response.writeHead(400).end(JSON.stringify([{ error }]));
    await expect(openai.chat.completions.create({ model: raw, messages: user("x") })).rejects.toThrow(
      "400 The upstream refused our credentials (400).",
    );
  });

  test("a client that leaves hangs up on the model", async () => {
    service.handle = ({ response }) => {
      response.writeHead(200, { "content-type": "text/event-stream" });
      const timer = setInterval(() => response.write('data: {"choices":[{"delta":{"content":"a"}}]}\n\n'), 20);
      response.on("close", () => clearInterval(timer));
    };
    const { data, response } = await openai.chat.completions
      .create({ model: raw, messages: user("x"), stream: true })
      .withResponse();
    for await (const _chunk of data) break;
    await expect.poll(() => service.requests[0]!.response.destroyed).toBe(true);
    await expectRecord(response).toMatchObject({ status: "cancelled" });
  });
});

test("a plain call is recorded with its usage though its client has hung up", async () => {
  const leaving = new AbortController();
  const asked = openai.chat.completions.create({ model: "raw", messages: user("Hello") }, { signal: leaving.signal });
  await expect.poll(() => service.requests.length).toBe(1);
  leaving.abort();
  await expect(asked).rejects.toThrow("aborted");
  await fetch(`${stack.gateway.url}/healthz`);
  const choices = [{ message: { content: "Unheard" }, finish_reason: "stop" }];
  service.requests[0]!.response.end(JSON.stringify({ choices, usage: { prompt_tokens: 9, completion_tokens: 1 } }));
  const unheard = async () =>
    (await stack.client.listRuns({ agent: "raw" })).runs.find(({ text }) => text === "Unheard");
  await expect.poll(unheard).toMatchObject({ usage: { input_tokens: 9 } });
});

test("a model's 429 keeps its status though its words come after the headers' wait", async () => {
  service.handle = ({ response }) => {
    response.writeHead(429, { "retry-after": "7" }).write('{"error":');
    setTimeout(() => response.end('{"message":"Slow down"}}'), 2500);
  };
  const error = await openai.chat.completions.create({ model: "raw", messages: user("x") }).catch((e) => e);
  expect(error).toMatchObject({ status: 429, message: expect.stringContaining("Slow down") });
});

test("under load, every request is still recorded", async () => {
  const ask = () => openai.chat.completions.create({ model: "direct", messages: user("Hello") }).withResponse();
  for (const { response } of await Promise.all(Array.from({ length: 40 }, ask)))
    await expectRecord(response).toMatchObject({ text: "Hi there" });
});

test("the history that a session began with is kept, though a /command came first", async () => {
  const ask = (...said: string[]) =>
    openai.chat.completions.create(
      { model: "direct", messages: said.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content })) },
      { headers: { "x-session-id": "joined" } },
    );
  await ask("/Hello");
  for (let turn = 0; turn < 2; turn++) await ask("My name is Ada", "Noted", "Hello");
  expect(JSON.stringify(model.getLastRequest()?.body).match(/My name is Ada/g)).toHaveLength(1);
});

test("in a session, the gateway adds the history and still passes other fields", async () => {
  const ask = () =>
    openai.chat.completions.create(
      { model: "direct", messages: user("Hello"), seed: 7 },
      { headers: { "x-session-id": "kept" } },
    );
  await ask();
  await ask();
  expect(model.getLastRequest()?.body).toMatchObject({
    seed: 7,
    messages: [{ content: "Hello" }, { content: "Hi there" }, { content: "Hello" }],
  });
});

test("policy holds: budgets, the choice of model, approval and the time limit", async () => {
  const ask = (name: string, more = {}) =>
    openai.chat.completions.create({ model: name, messages: user("Hello"), ...more });
  await ask("metered");
  await expect.poll(async () => (await stack.client.listRuns({ agent: "metered" })).runs).toHaveLength(1);
  await expect(ask("metered")).rejects.toMatchObject({ status: 429 });
  await expect(ask("direct/large")).rejects.toMatchObject({ code: "model_refused" });
  await expect(ask("direct", { models: ["large"] })).rejects.toThrow("models is not passed on");
  await expect(ask("guarded", { tools })).rejects.toThrow("needs approval");
  expect(model.getRequests()).toHaveLength(1);
  await expect(ask("hasty")).rejects.toMatchObject({ code: "timeout" });
});

test("an agent behind a runner is probed through it", async () => {
  service.handle = ({ response }) => response.writeHead(401).end();
  const { agents } = await stack.client.request<AgentList>("GET", "/api/agents");
  expect(agents.filter(({ id }) => id.endsWith("lan"))).toMatchObject([
    { state: "ready" },
    { state: "unreachable", detail: expect.stringContaining("401") },
  ]);
});

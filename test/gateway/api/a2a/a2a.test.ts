import { randomUUID } from "node:crypto";
import { SendMessageRequest, Task, TaskState } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { LegacyJsonRpcTransport } from "@a2a-js/sdk/compat/v0_3/client";
import { describe, expect, test } from "vitest";
import { FAILURE, useGateway } from "../openai/fixture.ts";

const t = useGateway();

function fetchAs(name: string): typeof fetch {
  return (url, init) => {
    const headers = new Headers(init?.headers);
    headers.set("authorization", `Bearer ${name}-token`);
    return fetch(url, { ...init, headers });
  };
}

const CLIENTS = {
  "1.0": (name: string, agent = "one") => {
    const fetchImpl = fetchAs(name);
    const transports = [new JsonRpcTransportFactory({ fetchImpl })];
    const cardResolver = new DefaultAgentCardResolver({ fetchImpl });
    return new ClientFactory({ transports, cardResolver }).createFromUrl(`${t.gateway.url}/a2a/${agent}/`);
  },
  "0.3": async (name: string, agent = "one") => {
    const response = await fetchAs(name)(`${t.gateway.url}/a2a/${agent}/.well-known/agent-card.json`);
    const { url } = (await response.json()) as { url: string };
    return new LegacyJsonRpcTransport({ endpoint: url, fetchImpl: fetchAs(name) });
  },
};

function say(text: string, fields = {}, returnImmediately = false) {
  const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], ...fields };
  return SendMessageRequest.fromJSON({ message, configuration: { returnImmediately } });
}

const named = (id: string) => ({ id, tenant: "", metadata: undefined });

describe.each(["0.3", "1.0"] as const)("the official client, at version %s,", (version) => {
  const connect = CLIENTS[version];

  test("sends text, data and files, and gets the reply and files", async () => {
    t.runner.onJob = async (attempt) => {
      await attempt.addArtifact("out.txt", "text/plain", await attempt.inputFile(0));
      return attempt.job.message;
    };
    const parts = [{ text: "hi" }, { data: { n: 1 } }, { raw: btoa("in"), filename: "in.txt" }];
    const task = (await (await connect("ada")).sendMessage(say("", { parts }))) as Task;
    expect(Task.toJSON(task)).toMatchObject({
      status: { state: "TASK_STATE_COMPLETED" },
      artifacts: [{ parts: [{ text: 'hi\n{"n":1}' }] }, { parts: [{ filename: "out.txt", mediaType: "text/plain" }] }],
    });
    expect(await (await fetch(task.artifacts[1]!.parts[0]!.content!.value)).text()).toBe("in");
  });

  test("keeps a session by context, and runs a repeated message once", async () => {
    const client = await connect("ada");
    const opening = say("one");
    const first = (await client.sendMessage(opening)) as Task;
    expect(await client.sendMessage(opening)).toMatchObject({ id: first.id });
    await client.sendMessage(say("two", { contextId: first.contextId }));
    await client.sendMessage(say("three"));
    const keys = t.runner.jobs.map((job) => job.session!.key);
    expect(keys.map((key) => key === keys[0])).toEqual([true, true, false]);
    await expect(client.sendMessage(say("x", { taskId: first.id }))).rejects.toThrow("takes one message");
  });

  test("streams a reply that adds up", async () => {
    t.runner.onJob = async (attempt) => {
      await attempt.report([{ type: "text", text: "Hel" }]);
      return "Hello";
    };
    const events = (await Array.fromAsync((await connect("ada")).sendMessageStream(say("hi")))).map((e) => e.payload!);
    expect(events).toMatchObject([
      { $case: "task" },
      { $case: "statusUpdate", value: { status: { state: TaskState.TASK_STATE_WORKING } } },
      { value: { append: false, artifact: { parts: [{ content: { value: "Hel" } }] } } },
      { value: { append: true, lastChunk: true, artifact: { parts: [{ content: { value: "lo" } }] } } },
      { $case: "statusUpdate", value: { status: { state: TaskState.TASK_STATE_COMPLETED } } },
    ]);
  });

  test("is told why a task failed, and cannot cancel it", async () => {
    t.runner.onJob = () => FAILURE;
    const client = await connect("ada");
    const task = (await client.sendMessage(say("hi"))) as Task;
    expect(Task.toJSON(task)).toMatchObject({
      status: { state: "TASK_STATE_FAILED", message: { parts: [{ text: "exit_nonzero: It exited with 3." }] } },
    });
    await expect(client.cancelTask(named(task.id))).rejects.toMatchObject({ name: "TaskNotCancelableError" });
  });

  test("gets, follows and cancels its own task, which not even an operator sees", async () => {
    t.runner.onJob = () => undefined;
    const [bob, ada] = await Promise.all([connect("bob"), connect("ada")]);
    const { id } = (await bob.sendMessage(say("long", {}, true))) as Task;
    await t.runner.attemptFor(id);
    for (const call of [() => ada.getTask(named(id)), () => ada.cancelTask(named(id))])
      await expect(call()).rejects.toMatchObject({ name: "TaskNotFoundError" });
    expect((await bob.getTask(named(id))).status!.state).toBe(TaskState.TASK_STATE_WORKING);
    const stream = bob.resubscribeTask(named(id));
    await stream.next();
    const cancelled = { status: { state: TaskState.TASK_STATE_CANCELED } };
    expect(await bob.cancelTask(named(id))).toMatchObject(cancelled);
    expect((await Array.fromAsync(stream)).at(-1)!.payload!.value).toMatchObject(cancelled);
  });

  test("has no URL fetched", async () => {
    const parts = [{ url: `${t.gateway.url}/healthz` }];
    await expect((await connect("ada")).sendMessage(say("", { parts }))).rejects.toThrow("fetches no URL");
  });
});

async function rpc(method: string, params: unknown, headers = {}) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 7, method, params });
  const response = await fetchAs("ada")(`${t.gateway.url}/a2a/one`, { method: "POST", body, headers });
  return (await response.json()) as { result: { taskId: string } };
}

test("CoWork's flat dialect", async () => {
  t.runner.onJob = () => undefined;
  const sent = await rpc("tasks/send", { title: "T", prompt: "work", workspaceId: "w" });
  const { taskId } = sent.result;
  expect(sent).toEqual({ jsonrpc: "2.0", id: 7, result: { taskId, status: "running" } });
  await (await t.runner.attemptFor(taskId)).finish({ text: "done" });
  expect((await rpc("tasks/get", { taskId })).result).toEqual({ taskId, status: "completed", result: "done" });
  const other = (await rpc("tasks/create", { prompt: "more" })).result;
  expect((await rpc("tasks/cancel", other)).result).toEqual({ ...other, status: "cancelled" });
});

test.each([
  ["nothing/known", {}, {}, -32601],
  ["SendMessage", {}, {}, -32602],
  ["GetTask", { id: "none" }, {}, -32001],
  ["tasks/pushNotificationConfig/set", {}, {}, -32003],
  ["GetTask", { id: "none" }, { "a2a-version": "2.0" }, -32009],
])("%s with %j and %j is error %i", async (method, params, headers, code) => {
  expect(await rpc(method, params, headers)).toMatchObject({ id: 7, error: { code } });
});

test("cards and calls need a token that reaches the agent", async () => {
  for (const [path, method] of [
    ["two/.well-known/agent-card.json", "GET"],
    ["two", "POST"],
  ]) {
    const url = `${t.gateway.url}/a2a/${path}`;
    expect([(await fetch(url, { method })).status, (await fetchAs("bob")(url, { method })).status]).toEqual([401, 403]);
  }
});

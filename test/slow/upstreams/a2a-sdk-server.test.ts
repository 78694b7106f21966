/** The official A2A SDK as the server, reached in each version. */
import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore, type AgentExecutor } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";

const VERSIONS = ["0.3", "1.0"];

const heard: { contextId: string; taskId: string; version?: string }[] = [];
const endless = new Map<string, () => void>();
let server: Server;
let gateway: TestGateway;

const executor: AgentExecutor = {
  async execute({ userMessage, taskId, contextId, task, context }, bus) {
    heard.push({ contextId, taskId, version: context.requestedVersion });
    const [text, file] = userMessage.parts.map(({ content }) => Buffer.from(content?.value).toString());
    const said = (words: string) => ({
      messageId: crypto.randomUUID(),
      contextId,
      role: "ROLE_AGENT",
      parts: [{ text: words }],
    });
    const turnTo = (state: string, words?: string) => {
      const status = { state: `TASK_STATE_${state}`, message: words && said(words) };
      bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status })));
    };
    if (text === "hello") return bus.publish(AgentEvent.message(Message.fromJSON(said("Hello to you"))));
    bus.publish(
      AgentEvent.task(task ?? Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" } })),
    );
    turnTo("WORKING", "On it");
    await sleep(300);
    if (text === "fail") return turnTo("FAILED", "Out of ink");
    if (text === "ask") return turnTo("INPUT_REQUIRED", "Which colour?");
    if (text === "for ever") {
      await new Promise<void>((resolve) => endless.set(taskId, () => resolve(turnTo("CANCELED"))));
      return;
    }
    const copy = file ? [{ raw: btoa(file.toUpperCase()), filename: "loud.txt", mediaType: "text/plain" }] : [];
    const artifact = { artifactId: "a", parts: [{ text: `Did: ${text}` }, ...copy] };
    bus.publish(
      AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact, lastChunk: true })),
    );
    turnTo("COMPLETED");
  },
  async cancelTask(taskId) {
    endless.get(taskId)?.();
    endless.delete(taskId);
  },
};

beforeAll(async () => {
  const app = express();
  server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  for (const protocolVersion of VERSIONS) {
    const supportedInterfaces = [{ url: `${url}/${protocolVersion}/rpc`, protocolBinding: "JSONRPC", protocolVersion }];
    const card = AgentCard.fromJSON({
      name: "Scribe",
      description: "Writes",
      version: "1",
      capabilities: {},
      supportedInterfaces,
    });
    const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
    const legacyCompat = { enabled: protocolVersion === "0.3" };
    app.use(
      `/${protocolVersion}/.well-known/agent-card.json`,
      agentCardHandler({ agentCardProvider: requestHandler, legacyCompat }),
    );
    app.use(
      `/${protocolVersion}/rpc`,
      jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication, legacyCompat }),
    );
  }
  const agents = VERSIONS.flatMap((version) => [
    `{ id = "${version}", kind = "a2a", endpoint = "${url}/${version}" }`,
    `{ id = "${version}-bare", kind = "a2a", endpoint = "${url}/${version}/rpc" }`,
  ]);
  gateway = await startGateway({ config: `agents = [${agents.join(", ")}]` });
});

afterAll(async () => {
  server.close().closeAllConnections();
  await gateway?.stop();
});

describe.each(VERSIONS)("A2A %s", (agent) => {
  const ask = (message: string, more = {}) => gateway.client.createRun({ agent, message, wait: true, ...more });

  test("a task with a file, in this version, with or without a card", async () => {
    const files = [{ name: "quiet.txt", type: "text/plain", data_base64: btoa("hush") }];
    for (const name of [agent, `${agent}-bare`]) {
      const run = await ask("shout", { agent: name, files });
      expect(run).toMatchObject({ text: "Did: shout", artifacts: [{ name: "loud.txt" }] });
      expect(await (await fetch(run.artifacts[0]!.url)).text()).toBe("HUSH");
      expect(heard.at(-1)!.version).toBe(agent);
    }
  });

  test("a bare message is a reply, and a failed task a failure", async () => {
    expect((await ask("hello")).text).toBe("Hello to you");
    expect((await ask("fail")).error?.message).toBe("The task failed: Out of ink");
  });

  test("a question is put to the sender, whose answer continues the task, and then only the context", async () => {
    const session = { session: agent };
    expect((await ask("ask", session)).text).toBe("Which colour?");
    expect((await ask("blue", session)).text).toBe("Did: blue");
    await ask("more", session);
    const [asking, answer, later] = heard.slice(-3);
    expect(answer).toEqual(asking);
    expect([later!.contextId, later!.taskId === asking!.taskId]).toEqual([asking!.contextId, false]);
  });

  test("a task is cancelled after a restart of the gateway", async () => {
    const { id } = await ask("for ever", { wait: false });
    for await (const event of gateway.client.events(id))
      if (JSON.stringify(event).includes("has taken the work")) break;
    await gateway.restart();
    expect(endless.size).toBe(1);
    await gateway.client.cancelRun(id);
    expect((await Array.fromAsync(gateway.client.events(id))).at(-1)).toMatchObject({ code: "cancelled" });
    expect(endless.size).toBe(0);
  });
});

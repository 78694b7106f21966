import { stringify } from "smol-toml";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { containersOf, docker } from "#test/support/runner.ts";
import { type Stack, startStack } from "#test/support/stack.ts";

/** Its reply says when its session was opened. With an argument, the first process cannot open one. */
const AGENT = `
  const fs = require("node:fs");
  const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
  let opened;
  require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method } = JSON.parse(line);
    if (method === "session/new") {
      const isFirst = !fs.existsSync("/tmp/asked");
      fs.writeFileSync("/tmp/asked", "");
      if (isFirst && process.argv[1]) return send({ id, error: { code: -32603, message: "No network" } });
      opened = fs.existsSync("/inputs/a.txt") ? "with the job" : "before the job";
    }
    if (method === "session/prompt") {
      const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: opened } };
      send({ method: "session/update", params: { sessionId: "s", update } });
    }
    send({ id, result: { protocolVersion: 1, sessionId: "s", stopReason: "end_turn" } });
  });`;

const agentOf = (id: string, ...args: string[]) => ({
  id,
  kind: "acp",
  preset: "claude",
  command: "node",
  args: ["-e", AGENT, ...args],
  probe: false,
});

const PATIENTLY = { timeout: 60_000, interval: 250 };

let stack: Stack;

beforeAll(async () => {
  stack = await startStack({ config: stringify({ agents: [agentOf("early"), agentOf("failing", "fail")] }) });
  const warm = containersOf(stack.runner.id);
  await vi.waitUntil(() => warm.every((id) => docker("exec", id, "ls", "/tmp") === "asked"), PATIENTLY);
  const alive = () => warm.filter((id) => docker("top", id).includes("session/new"));
  await vi.waitUntil(() => alive().length === 1, PATIENTLY);
});
afterAll(() => stack.stop());

test.each([
  ["early", "before the job"],
  ["failing", "with the job"],
])("the %s agent's session is opened %s", async (agent, text) => {
  const files = [{ name: "a.txt", type: "text/plain", data_base64: "YQ==" }];
  expect(await stack.client.createRun({ agent, message: "hi", files, wait: true })).toMatchObject({ text });
});

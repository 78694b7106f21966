/** The real Hermes, through its API server. */
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { LLMock } from "@copilotkit/aimock";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { AgentList } from "#protocol/diagnostics.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { installed } from "./install.ts";
import { freePort, makeHome } from "./programs.ts";

const KEY = "made-up-hermes-key-0123456789";

const model = new LLMock({ port: 0 });
const home = makeHome({ HERMES_DISABLE_LAZY_INSTALLS: "1" });
let gateway: TestGateway;

const toModel = () => JSON.stringify(model.getRequests().map(({ body }) => body));
const ask = (message: string, more = {}) => gateway.client.createRun({ agent: "hermes", message, wait: true, ...more });

beforeAll(async () => {
  const hermes = await installed("hermes");
  const port = await freePort();
  await model.start();
  const settings = {
    model: {
      provider: "custom",
      default: "mock",
      base_url: `${model.url}/v1`,
      api_key: "made-up",
      context_length: 200_000,
    },
    approvals: { mode: "manual", timeout: 300 },
    security: { tirith_enabled: false, allow_lazy_installs: false },
    model_catalog: { enabled: false },
    platform_toolsets: { api_server: ["terminal"] },
  };
  mkdirSync(path.join(home.dir, ".hermes"));
  writeFileSync(path.join(home.dir, ".hermes/config.yaml"), JSON.stringify(settings));
  const endpoint = `http://127.0.0.1:${port}`;
  await home.serve([hermes, "gateway", "run"], `${endpoint}/health`, {
    API_SERVER_ENABLED: "true",
    API_SERVER_PORT: String(port),
    API_SERVER_KEY: KEY,
  });
  const config = `agents = [{ id = "hermes", kind = "hermes", endpoint = "${endpoint}", api_key_env = "KEY" }]`;
  gateway = await startGateway({ config, env: { KEY } });
});

afterAll(async () => {
  await Promise.all([home.remove(), gateway?.stop(), model.stop()]);
});

/** Has the model delete a folder of the test's own, and gives the run once it waits for a person. */
async function askToDelete(name: string) {
  const doomed = path.join(home.dir, name);
  mkdirSync(doomed);
  const call = { name: "terminal", arguments: JSON.stringify({ command: `rm -rf ${doomed}` }) };
  model.prependFixture({
    match: {},
    response: ({ messages }) =>
      messages.at(-1)?.role === "tool" ? { content: "That is that." } : { toolCalls: [call] },
  });
  const { id } = await ask(`Delete ${name}`, { wait: false });
  for await (const event of gateway.client.events(id)) {
    if (event.type === "approval") return { id, doomed, approval: event };
  }
  throw new Error(`Hermes did not ask: ${JSON.stringify(await gateway.client.getRun(id))}`);
}

test("the probe passes, a reply comes back, and a session remembers", async () => {
  expect((await gateway.client.request<AgentList>("GET", "/api/agents")).agents).toMatchObject([{ state: "ready" }]);
  model.prependFixture({ match: {}, response: { content: "Noted, with thanks." } });
  expect(await ask("The password is swordfish", { session: "one" })).toMatchObject({ text: "Noted, with thanks." });
  await ask("What was it?", { session: "one" });
  expect(model.getRequests().some(({ body }) => /swordfish.*What was it/.test(JSON.stringify(body)))).toBe(true);
  await ask("And here?", { session: "two" });
  expect(toModel()).toContain("And here?");
  expect(model.getRequests().some(({ body }) => /swordfish.*And here/.test(JSON.stringify(body)))).toBe(false);
});

test.each([
  ["allow", false],
  ["deny", true],
])("a dangerous command waits for a person, who may %s it", async (decision, remains) => {
  const { id, doomed, approval } = await askToDelete(decision);
  expect(approval.subject).toBe(`rm -rf ${doomed}`);
  await gateway.client.request("POST", `/api/runs/${id}/approvals/${approval.code}`, { json: { decision } });
  const events = await Array.fromAsync(gateway.client.events(id));
  expect(events).toContainEqual(expect.objectContaining({ type: "tool_call", name: "terminal" }));
  expect(events.at(-1)).toMatchObject({ type: "result", text: expect.stringContaining("That is that.") });
  expect(existsSync(doomed)).toBe(remains);
});

test("an approval and its run outlive a restart of the gateway", async () => {
  const { id, doomed, approval } = await askToDelete("later");
  await gateway.restart();
  await gateway.client.request("POST", `/api/runs/${id}/approvals/${approval.code}`, { json: { decision: "allow" } });
  expect((await Array.fromAsync(gateway.client.events(id))).at(-1)).toMatchObject({ type: "result" });
  expect(existsSync(doomed)).toBe(false);
});

test("a cancel is taken by Hermes, and the command is not run", async () => {
  const { id, doomed } = await askToDelete("spared");
  await gateway.client.cancelRun(id);
  const events = await Array.fromAsync(gateway.client.events(id));
  expect(events.at(-1)).toMatchObject({ type: "error", code: "cancelled" });
  expect(JSON.stringify(events)).not.toContain("may go on");
  expect(existsSync(doomed)).toBe(true);
});

test("a model's failure fails the run", async () => {
  model.prependFixture({
    match: {},
    response: { error: { message: "No such model", type: "invalid_request_error" }, status: 400 },
  });
  expect(await ask("Hello")).toMatchObject({ status: "failed", error: { code: "upstream_error" } });
});

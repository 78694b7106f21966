/** The real OpenClaw, with our plugin put in by `sallyport integrations install openclaw`. */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { LLMock } from "@copilotkit/aimock";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { Diagnostics } from "#protocol/diagnostics.ts";
import { makeFolder } from "#test/support/cli.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { installed } from "./install.ts";
import { freePort, makeHome } from "./programs.ts";

const TOKENS = { BRIDGE: "made-up-bridge-token", REPLY: "made-up-reply-token", HOOKS: "made-up-hooks-token" };

const model = new LLMock({ port: 0 });
const home = makeHome({ OPENCLAW_OFFLINE: "1", OPENCLAW_DISABLE_BONJOUR: "1", OPENCLAW_NO_AUTO_UPDATE: "1" });
const folder = makeFolder();
const settingsFile = path.join(home.dir, ".openclaw/openclaw.json");
let gateway: TestGateway;

const toModel = () => JSON.stringify(model.getRequests().map(({ body }) => body));
const ask = (message: string, more = {}) => gateway.client.createRun({ agent: "claw", message, wait: true, ...more });

function writeSettings(port: number) {
  const models = [{ id: "mock", name: "Mock", input: ["text"], contextWindow: 200_000, maxTokens: 4096 }];
  const settings = {
    gateway: { mode: "local", bind: "loopback", port, auth: { token: "made-up-gateway-token" } },
    models: {
      catalogRefresh: { enabled: false },
      providers: { mock: { baseUrl: `${model.url}/v1`, apiKey: "made-up", api: "openai-completions", models } },
    },
    agents: { defaults: { model: "mock/mock", skipBootstrap: true, heartbeat: { every: "0m" } } },
    hooks: { enabled: true, token: TOKENS.HOOKS },
    plugins: { allow: ["device-pair"], slots: { memory: "none" } },
    update: { checkOnStart: false },
    telemetry: { enabled: false },
  };
  mkdirSync(path.join(home.dir, ".openclaw/workspace"), { recursive: true });
  writeFileSync(settingsFile, JSON.stringify(settings));
}

beforeAll(async () => {
  const openclaw = await installed("openclaw");
  const port = await freePort();
  await model.start();
  writeSettings(port);
  const endpoint = `http://127.0.0.1:${port}`;
  const config = `agents = [
    { id = "claw", kind = "openclaw-channel", endpoint = "${endpoint}", api_key_env = "BRIDGE", reply_token_env = "REPLY" },
    { id = "hook", kind = "openclaw-hook", endpoint = "${endpoint}", api_key_env = "HOOKS" },
  ]`;
  gateway = await startGateway({ config, env: TOKENS });
  folder.write("sallyport.toml", config);
  folder.write(".env", `BRIDGE=${TOKENS.BRIDGE}\nREPLY=${TOKENS.REPLY}\n`);
  // No service manager of this machine may be asked to restart anything.
  const install = ["integrations", "install", "openclaw", "--command", openclaw, "--no-restart"];
  await folder.json(install, { env: { ...home.env, DOCKER_HOST: undefined, SALLYPORT_URL: gateway.url } });
  await home.serve([openclaw, "gateway", "run"], `${endpoint}/readyz`);
});

afterAll(async () => {
  await Promise.all([home.remove(), gateway?.stop(), model.stop(), folder.remove()]);
});

test("the plugin joins the allowlist, and both probes pass", async () => {
  expect(JSON.parse(readFileSync(settingsFile, "utf8")).plugins.allow).toEqual(["device-pair", "sallyport"]);
  const checks = async () => (await gateway.client.request<Diagnostics>("GET", "/api/diagnostics")).checks;
  await expect.poll(async () => (await checks()).filter(({ status }) => status !== "ok")).toEqual([]);
});

test("a reply comes back, and a session remembers", async () => {
  model.prependFixture({ match: {}, response: { content: "Noted, with thanks." } });
  expect(await ask("The password is swordfish", { session: "one" })).toMatchObject({ text: "Noted, with thanks." });
  model.clearRequests();
  await ask("What was it?", { session: "one" });
  expect(toModel()).toContain("swordfish");
  model.clearRequests();
  await ask("What was it?", { session: "two" });
  expect(toModel()).toContain("What was it?");
  expect(toModel()).not.toContain("swordfish");
});

test("/status is answered by OpenClaw itself", async () => {
  model.clearRequests();
  const run = await ask("/status", { session: "one" });
  expect(run).toMatchObject({ status: "succeeded", text: expect.stringContaining("mock/mock") });
  expect(model.getRequests()).toEqual([]);
});

test("files go in and come out", async () => {
  const report = path.join(home.dir, ".openclaw/workspace/report.csv");
  writeFileSync(report, "a,b\n1,2\n");
  model.prependFixture({ match: {}, response: { content: `Here it is.\nMEDIA:${report}` } });
  const run = await ask("Read this", {
    files: [{ name: "notes.txt", type: "text/plain", data_base64: btoa("tide tables") }],
  });
  expect(toModel()).toMatch(/tide tables|notes.*\.txt/);
  expect(run).toMatchObject({ text: "Here it is.", artifacts: [{ name: "report.csv" }] });
  expect(await (await fetch(run.artifacts[0]!.url)).text()).toBe("a,b\n1,2\n");
});

test("a cancel stops the turn, so that the session's next one is answered", async () => {
  const asked = Promise.withResolvers<void>();
  const never = () => (asked.resolve(), new Promise<never>(() => {}));
  model.prependFixture({ match: {}, response: never });
  const { id } = await ask("Think for ever", { session: "three", wait: false });
  await asked.promise;
  model.prependFixture({ match: {}, response: { content: "Back again." } });
  await gateway.client.cancelRun(id);
  expect(await ask("Hello?", { session: "three" })).toMatchObject({ text: "Back again." });
  expect((await gateway.client.getRun(id)).status).toBe("cancelled");
});

test("a hook's task reaches the model, and its ack is not shown as a reply", async () => {
  const run = await gateway.client.createRun({ agent: "hook", message: "Water the plants", wait: true });
  expect(run.text).toBe("OpenClaw has taken the task. Its answer will appear in OpenClaw, not here.");
  await expect.poll(toModel).toContain("Water the plants");
});

test("a model's failure fails the run", async () => {
  model.prependFixture({
    match: {},
    response: { error: { message: "No such model", type: "invalid_request_error" }, status: 400 },
  });
  expect(await ask("Hello")).toMatchObject({ status: "failed", error: { code: "upstream_error" } });
});

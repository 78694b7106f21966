/** The shipped recipe, through a real gateway and runner, against the real OmO in the real OpenCode. */
import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { LLMock } from "@copilotkit/aimock";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startStack, type Stack } from "#test/support/stack.ts";
import { installed } from "./install.ts";
import { freePort, makeHome } from "./programs.ts";

const LOGIN = "opencode:made-up-password";
const headers = { authorization: `Basic ${btoa(LOGIN)}` };

const model = new LLMock({ port: 0 });
const home = makeHome({
  OPENCODE_SERVER_PASSWORD: "made-up-password",
  OPENCODE_DISABLE_AUTOUPDATE: "1",
  OPENCODE_DISABLE_MODELS_FETCH: "1",
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
  OMO_SEND_ANONYMOUS_TELEMETRY: "0",
  OMO_DISABLE_POSTHOG: "1",
  npm_config_offline: "true",
});
let url: string;
let stack: Stack;

const read = async (route: string) => (await fetch(url + route, { headers })).json();
const ask = (message: string, agent = "omo") => stack.client.createRun({ agent, message, wait: true });

beforeAll(async () => {
  const opencode = await installed("omo");
  await model.start();
  const settings = {
    ".config/opencode/opencode.json": {
      plugin: [pathToFileURL(path.join(opencode, "../../oh-my-opencode")).href],
      model: "mock/small",
      enabled_providers: ["mock"],
      provider: {
        mock: {
          npm: "@ai-sdk/openai-compatible",
          options: { baseURL: `${model.url}/v1`, apiKey: "made-up" },
          models: { small: { limit: { context: 200_000, output: 8000 } } },
        },
      },
    },
    ".omo/omo.json": {
      "[opencode]": {
        auto_update: false,
        disabled_mcps: ["websearch", "context7", "grep_app", "lsp", "codegraph"],
        disabled_hooks: ["auto-update-checker", "comment-checker", "ast-grep-sg-provision"],
        agents: { sisyphus: { model: "mock/small" } },
      },
    },
  };
  for (const [name, value] of Object.entries(settings)) {
    const file = path.join(home.dir, name);
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, JSON.stringify(value));
  }
  const port = await freePort();
  url = `http://127.0.0.1:${port}`;
  await home.serve([opencode, "serve", "--port", String(port)], new Request(`${url}/agent`, { headers }));
  const keys = `recipe = "omo", status_every_ms = 2000, warm = 0, brokers.OPENCODE_URL.url = "${url}"`;
  const config = `agents = [{ id = "omo", ${keys} }, { id = "typo", ${keys}, env.OMO_AGENT = "sisifus" }]`;
  stack = await startStack({ config, runnerEnv: { OPENCODE_LOGIN: LOGIN } });
});
afterAll(() => Promise.all([stack?.stop(), home.remove(), model.stop()]));

test("a task goes to Sisyphus, and its whole answer comes back", async () => {
  const answer = "The form posts again. ".repeat(20).trim();
  const heard: string[] = [];
  model.prependFixture({
    match: {},
    response({ messages }) {
      heard.push(JSON.stringify(messages));
      return { content: answer };
    },
  });
  expect(await ask("Fix the login page")).toMatchObject({ status: "succeeded", text: answer });
  expect(heard.some((body) => body.includes("Fix the login page") && body.includes("Sisyphus"))).toBe(true);
});

test("an agent that OmO lacks is refused, with those that it has", async () => {
  expect((await ask("x", "typo")).error).toMatchObject({
    code: "upstream_error",
    message: expect.stringContaining("Sisyphus"),
  });
});

test("a model's failure fails the run", async () => {
  model.prependFixture({ match: {}, response: { error: { message: "No such thing" }, status: 400 } });
  expect((await ask("Fail")).error).toMatchObject({ message: expect.stringContaining("No such thing") });
});

test("a cancel stops the session", async () => {
  const { promise: never } = Promise.withResolvers<never>();
  model.prependFixture({ match: {}, response: () => never });
  const { id } = await stack.client.createRun({ agent: "omo", message: "Think for ever" });
  await expect.poll(async () => Object.values(await read("/session/status"))).toEqual([{ type: "busy" }]);
  await stack.client.cancelRun(id);
  expect((await Array.fromAsync(stack.client.events(id))).at(-1)).toMatchObject({ code: "cancelled" });
  await expect.poll(() => read("/session/status")).toEqual({});
});

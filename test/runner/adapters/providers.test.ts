/** The real programs on the other ways to a model that docs/agents.md shows. */
import OpenAI from "openai";
import { stringify } from "smol-toml";
import { afterAll, beforeAll, expect, test } from "vitest";
import { makeFolder } from "#test/support/cli.ts";
import { call, type Model, say, startModel } from "#test/support/model.ts";
import { type Stack, startStack } from "#test/support/stack.ts";
import { watch } from "./support.ts";

const folder = makeFolder();
let model: Model;
let stack: Stack;

const jwt = (claims: object) => `e30.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.c2ln`;
const accessToken = jwt({ exp: 4_000_000_000 });

beforeAll(async () => {
  model = await startModel({ keyed: false });
  const { url } = model;
  folder.write(
    "auth.json",
    JSON.stringify({ tokens: { access_token: accessToken, refresh_token: "made-up", account_id: "acct" } }),
  );
  const claudeLogin = { url, auth: "claude-login", from_env: "CLAUDE_TOKEN" };
  const codexLogin = { url: `${url}/v1`, auth: "codex-login", from_env: "CODEX_AUTH_FILE", token_url: `${url}/token` };
  const agents = [
    { id: "bedrock", recipe: "claude-bedrock", brokers: { ANTHROPIC_BEDROCK_BASE_URL: { url, region: "us-east-1" } } },
    { id: "deepseek", recipe: "claude-deepseek", brokers: { ANTHROPIC_BASE_URL: { url } }, permissions: "deny" },
    { id: "claude", recipe: "claude-cli", brokers: { ANTHROPIC_BASE_URL: claudeLogin }, mcp: true, warm: 1 },
    {
      id: "provider",
      recipe: "claude-cli",
      brokers: { ANTHROPIC_BASE_URL: claudeLogin },
      lifetime: "session",
      permissions: "all",
    },
    { id: "codex", recipe: "codex-cli", brokers: { OPENAI_BASE_URL: codexLogin } },
  ].map((agent) => ({ warm: 0, ...agent }));
  stack = await startStack({
    config: stringify({ agents }),
    runnerEnv: {
      AWS_ACCESS_KEY_ID: "AKIAMADEUP",
      AWS_SECRET_ACCESS_KEY: "made-up-aws-secret",
      DEEPSEEK_API_KEY: "made-up-deepseek-key",
      CLAUDE_TOKEN: "made-up-setup-token",
      CODEX_AUTH_FILE: folder.path("auth.json"),
    },
  });
}, 900_000);
afterAll(() => Promise.all([stack?.stop(), model.stop(), folder.remove()]));

const run = (agent: string, message: string, more = {}) => watch(stack.client, { agent, message, ...more });

test.for([
  ["bedrock", /^AWS4-HMAC-SHA256 Credential=AKIAMADEUP\//],
  ["claude", /^Bearer made-up-setup-token$/],
  ["codex", new RegExp(`^Bearer ${accessToken}$`)],
] as const)("%s reaches its model with the runner's credentials", async ([agent, authorization]) => {
  expect(await run(agent, say("Signed in."))).toMatchObject({ status: "succeeded", text: "Signed in." });
  expect(model.calls.at(-1)!.headers.authorization).toMatch(authorization);
});

test("an allowed model is sent as it was asked for, and is not priced as Anthropic's", async () => {
  const message = say("Deep.");
  expect(await run("deepseek", message, { model: "deepseek-other" })).toMatchObject({
    text: "Deep.",
    usage: { cost_usd: null },
  });
  expect(model.heard(message)!.model).toBe("deepseek-other");
});

test('permissions = "deny" refuses even a read', async () => {
  const done = await run("deepseek", call("Read", { file_path: "/workspace/a.txt" }));
  expect(done.text).toContain('permissions = "deny"');
});

test("the runner's own MCP tools need no approval", async () => {
  const done = await run("claude", call("sallyport__reply", { text: "By the tool.", final: true }));
  expect(done.text).toBe("By the tool.");
});

test("as a model provider, one Claude Code process hears a client's history once, and then each new turn", async () => {
  const client = new OpenAI({ baseURL: `${stack.url}/v1`, apiKey: stack.adminToken });
  const messages: OpenAI.ChatCompletionMessageParam[] = [
    { role: "system", content: "You are a parrot." },
    { role: "user", content: "My name is Ada." },
    { role: "assistant", content: "Hello." },
  ];
  async function turn(command: string) {
    const content = call("Bash", { command });
    messages.push({ role: "user", content });
    const headers = { "x-session-affinity": "chat-1" };
    const text = await client.chat.completions.stream({ model: "provider", messages }, { headers }).finalContent();
    messages.push({ role: "assistant", content: text });
    return { text, heard: JSON.stringify(model.heard(content)!.messages) };
  }
  const first = await turn("echo $PPID > /tmp/pid; echo pid-$PPID");
  const second = await turn("echo pid-$(cat /tmp/pid); echo pid-$PPID");
  const [pid] = /pid-\d+/.exec(first.text!)!;
  expect(second.text!.match(/pid-\d+/g)).toEqual([pid, pid]);
  expect(second.heard.match(/You are a parrot|My name is Ada/g)).toEqual(["You are a parrot", "My name is Ada"]);
});

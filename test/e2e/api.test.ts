/** The demo recipe in a real container, through each entrance that a program uses. */
import { createHash } from "node:crypto";
import OpenAI from "openai";
import { Webhook } from "standardwebhooks";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { Run } from "#protocol/run.ts";
import { startListener, type Listener } from "#test/support/listener.ts";
import { startStack, type Stack } from "#test/support/stack.ts";

const PROMPT = "A podcast about tide pools";
const SECRET = `whsec_${btoa("a made-up key for this test")}`;

let stack: Stack;
let callbacks: Listener;
let openai: OpenAI;

beforeAll(async () => {
  callbacks = await startListener();
  const config = `
    identities = [{ id = "ada", token_env = "ADA" }]
    routing = [{ default_agent = "brief", allowed_agents = ["*"], allowed_deliveries = [{ url = "${callbacks.url}", secret_env = "SECRET" }] }]
    agents = [{ id = "brief", recipe = "media-brief-demo" }, { id = "slow", kind = "cli", command = "sleep", args = ["600"], timeout_ms = 1000 }]
    hooks = [{ id = "episodes", identity = "ada", secret_env = "SECRET", message = "{{topic}}", deliver = [{ url = "${callbacks.url}" }] }]`;
  stack = await startStack({ config, env: { ADA: "ada-token", SECRET } });
  openai = new OpenAI({ baseURL: `${stack.url}/v1`, apiKey: "ada-token" });
});
afterAll(async () => {
  callbacks.stop();
  await stack.stop();
});

function agentHook(body: object) {
  const headers = { authorization: "Bearer ada-token" };
  return fetch(`${stack.url}/hooks/agent`, { method: "POST", headers, body: JSON.stringify(body) });
}

async function expectTheThreeFiles(links: { name: string; url: string; sha256?: string }[]) {
  const files: Record<string, string> = {};
  for (const { name, url, sha256 } of links) {
    const bytes = Buffer.from(await (await fetch(url)).arrayBuffer());
    expect([createHash("sha256").update(bytes).digest("hex"), undefined]).toContain(sha256);
    files[name] = bytes.toString("latin1", 0, 4000);
  }
  expect(files).toEqual({
    "cover.png": expect.stringMatching(/^\x89PNG/),
    "intro.wav": expect.stringMatching(/^RIFF.{4}WAVE/s),
    "brief.md": expect.stringMatching(/tide pools/i),
  });
}

test("the openai client gets the files as links, and the same text plain and streamed", async () => {
  const request = { model: "brief", messages: [{ role: "user" as const, content: PROMPT }] };
  const answers = await Promise.all([
    openai.chat.completions.create(request).then(({ choices }) => choices[0]!.message.content!),
    openai.chat.completions.stream(request).finalContent(),
    openai.responses.create({ model: "brief", input: PROMPT }).then(({ output_text }) => output_text),
  ]);
  for (const answer of answers) {
    await expectTheThreeFiles(
      [...answer!.matchAll(/\[(.+?)\]\((http\S+)\)/g)].map(([, name, url]) => ({ name: name!, url: url! })),
    );
  }
  expect(new Set(answers.map((answer) => answer!.replace(/http\S+/g, ""))).size).toBe(1);
});

test("/hooks/agent starts the run, which is then read by its id", async () => {
  const response = await agentHook({ message: PROMPT });
  const { runId } = (await response.json()) as { runId: string };
  await expect.poll(async () => (await stack.client.getRun(runId)).status).toBe("succeeded");
  await expectTheThreeFiles((await stack.client.getRun(runId)).artifacts);
});

test("a signed webhook is answered by a signed callback", async () => {
  const webhook = new Webhook(SECRET);
  const [body, now] = [JSON.stringify({ topic: PROMPT }), new Date()];
  const headers = {
    "webhook-id": "msg_1",
    "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
    "webhook-signature": webhook.sign("msg_1", now, body),
  };
  await fetch(`${stack.url}/hooks/episodes`, { method: "POST", headers, body });
  await expect.poll(() => callbacks.heard).toHaveLength(1);
  const { data } = webhook.verify(callbacks.heard[0]!.body, callbacks.heard[0]!.headers) as { data: Run };
  await expectTheThreeFiles(data.artifacts);
});

test.each([
  [0.2, "200 ms"],
  [500, "1000 ms"],
])("with timeoutSeconds = %d, an agent that has 1 s is stopped after %s", async (timeoutSeconds, limit) => {
  const response = await agentHook({ message: "x", agentId: "slow", timeoutSeconds, waitForCompletion: true });
  expect(await response.json()).toMatchObject({
    run: { error: { code: "timeout", message: expect.stringContaining(limit) } },
  });
});

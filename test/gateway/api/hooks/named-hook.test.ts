import { createHmac, randomUUID } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { startListener, type Listener } from "#test/support/listener.ts";

const env = {
  IN: `whsec_${btoa("the key of the sender")}`,
  OUT: `whsec_${btoa("the key of the callback")}`,
  HUB: "It's a Secret to Everybody",
  MOCK: "mock-token",
  BOT: "bot-token",
};

const config = (url: string) => `
identities = [{ id = "bot", token_env = "BOT" }, { id = "gone" }]
channels = [{ kind = "mock", token_env = "MOCK", api_url = "${url}" }]
agents = [{ id = "one", kind = "cli", command = "cat" }, { id = "two", kind = "cli", command = "cat" }]

[[routing]]
default_agent = "one"
allowed_agents = ["two"]
allowed_deliveries = [{ channel = "mock", chat = "ops" }, { url = "${url}/done", secret_env = "OUT" }]

[[hooks]]
id = "orders"
identity = "bot"
secret_env = "IN"
events = ["order.paid"]
message = "Ship {{data.items}} to {{data.name}}"
deliver = [{ url = "${url}/done" }]

[[hooks]]
id = "review"
identity = "bot"
agent = "two"
signature = "github"
secret_env = "HUB"
events = ["pull_request"]
filter = { action = ["opened", "reopened"], pull_request.draft = false, "pull_request.labels.name" = "ai" }
message = "Review #{{number}}"
session = "pr-{{number}}"
deliver = [{ channel = "mock", chat = "ops" }]

[[hooks]]
id = "plain"
identity = "gone"
signature = "bearer"
secret_env = "MOCK"

[[hooks]]
id = "unset"
identity = "bot"
signature = "github"
secret_env = "UNSET"`;

let gateway: TestGateway;
let runner: FakeRunner;
let listener: Listener;
let failures = 0;

beforeAll(async () => {
  listener = await startListener(() => new Response(null, { status: failures-- > 0 ? 503 : 200 }));
  gateway = await startGateway({ config: config(listener.url), env: { ...env, UNSET: "set for the start" } });
  await gateway.configure(config(listener.url).replace("UNSET", "NEVER_SET"));
  runner = await FakeRunner.start(gateway, { onJob: ({ job }) => job.message });
});
beforeEach(() => {
  runner.attempts.length = 0;
  listener.heard.length = 0;
});
afterAll(async () => {
  runner.stop();
  listener.stop();
  await gateway.stop();
});

async function post(name: string, body: string, headers: Record<string, string>) {
  const response = await fetch(`${gateway.url}/hooks/${name}`, { method: "POST", body, headers });
  return { status: response.status, ...((await response.json()) as { runId?: string }) };
}

function standard(body: string, id: string = randomUUID(), at = new Date(), secret = env.IN) {
  return {
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(at.getTime() / 1000)),
    "webhook-signature": `v1,b2xk ${new Webhook(secret).sign(id, at, body)}`,
  };
}

function hub(body: string, event = "pull_request", secret = env.HUB) {
  const signature = createHmac("sha256", secret).update(body).digest("hex");
  return { "x-hub-signature-256": `sha256=${signature}`, "x-github-event": event, "x-github-delivery": randomUUID() };
}

describe("a Standard Webhooks hook", () => {
  const body = JSON.stringify({ type: "order.paid", data: { items: [{ n: 1 }], name: "<A & {{type}}>" } });

  test("runs once however often it comes, and its callback is signed and tried again", async () => {
    failures = 1;
    const first = await post("orders", body, standard(body, "msg_1"));
    expect(first).toEqual({ status: 200, ok: true, runId: expect.any(String) });
    await gateway.restart();
    expect(await post("orders", body, standard(body, "msg_1"))).toEqual(first);
    await expect.poll(() => failures).toBeLessThan(0);
    const callback = listener.heard.at(-1)!;
    expect(new Webhook(env.OUT).verify(callback.body, callback.headers)).toMatchObject({
      type: "run.succeeded",
      data: { id: first.runId, identity: "bot", text: 'Ship [{"n":1}] to <A & {{type}}>' },
    });
    expect(new Set(listener.heard.map(({ headers }) => headers["webhook-id"])).size).toBe(1);
    expect(runner.jobs).toHaveLength(1);
  });

  test("refuses a wrong, stale, missing or moved signature", async () => {
    for (const headers of [
      standard(body, "a", new Date(), env.OUT),
      standard(body, "a", new Date(Date.now() - 600_000)),
      standard(`${body} `),
      { ...standard(body), "webhook-id": "other" },
      { authorization: "Bearer bot-token" },
    ])
      expect(await post("orders", body, headers)).toMatchObject({ status: 401, error: { code: "bad_signature" } });
    expect(runner.jobs).toEqual([]);
  });

  test("skips other events, and refuses what is not JSON", async () => {
    const other = '{"type":"order.lost"}';
    expect(await post("orders", other, standard(other))).toEqual({ status: 200, ok: true, skipped: true });
    expect((await post("orders", "{", standard("{"))).status).toBe(400);
  });
});

describe("a GitHub hook", () => {
  const pull = { draft: false, labels: [{ name: "bug" }, { name: "ai" }] };
  const payload = (changes = {}) => JSON.stringify({ action: "opened", number: 7, pull_request: pull, ...changes });

  test("takes JSON or a form, keeps a session and delivers to a chat", async () => {
    const form = String(new URLSearchParams({ payload: payload({ action: "reopened" }) }));
    for (const body of [payload(), form]) await post("review", body, hub(body));
    const sent = { chat: "ops", text: "Review #7" };
    await expect.poll(() => listener.heard.map(({ body }) => JSON.parse(body))).toMatchObject([sent, sent]);
    expect(runner.jobs[1]).toMatchObject({ agent: "two", session: { key: runner.jobs[0]!.session!.key } });
  });

  test("that was captured does not run again under a new delivery id, even past the usual retention", async () => {
    await gateway.configure(`limits = { dedupe_retention_ms = 1 }${config(listener.url)}`);
    const body = payload({ number: 8 });
    const first = await post("review", body, hub(body));
    await expect.poll(() => listener.heard).toHaveLength(1);
    expect(await post("review", body, hub(body))).toEqual(first);
    expect(runner.jobs).toHaveLength(1);
    await gateway.configure(config(listener.url).replace("UNSET", "NEVER_SET"));
  });

  test.each([
    ["ping", {}],
    ["issues", {}],
    ["pull_request", { action: "closed" }],
    ["pull_request", { pull_request: { ...pull, draft: true } }],
    ["pull_request", { pull_request: { ...pull, labels: [] } }],
    ["pull_request", { pull_request: null }],
  ])("skips %s with %j", async (event, changes) => {
    expect(await post("review", payload(changes), hub(payload(changes), event))).toMatchObject({ skipped: true });
  });

  test("refuses a wrong secret, and any where its own is unset", async () => {
    expect((await post("review", payload(), hub(payload(), "pull_request", "wrong"))).status).toBe(401);
    expect((await post("unset", payload(), hub(payload(), "pull_request", ""))).status).toBe(401);
    expect((await post("nowhere", payload(), hub(payload()))).status).toBe(404);
  });
});

test("a bearer hook with no template passes its payload on, until its identity is disabled", async () => {
  const headers = { authorization: "Bearer mock-token" };
  const { runId } = await post("plain", '{"a": 1}', headers);
  expect((await runner.attemptFor(runId!)).job.message).toBe('{"a": 1}');
  expect((await post("plain", "{}", { authorization: "Bearer bot-token" })).status).toBe(401);
  const admin = { authorization: `Bearer ${gateway.adminToken}` };
  await fetch(`${gateway.url}/api/identities/gone/disable`, { method: "POST", headers: admin });
  expect((await post("plain", "{}", headers)).status).toBe(403);
  await expect
    .poll(async () => JSON.stringify(await gateway.client.request("GET", "/api/audit")))
    .toContain("POST /hooks/plain");
});

test("/hooks/agent delivers to the chat that `channel` and `to` name, unless `deliver` is false", async () => {
  const send = (fields: object) =>
    post("agent", JSON.stringify({ channel: "mock", to: "ops", wait: true, ...fields }), {
      authorization: "Bearer bot-token",
    });
  await send({ message: "quiet", deliver: false });
  await send({ message: "loud" });
  await expect.poll(() => listener.heard.map(({ body }) => JSON.parse(body).text)).toEqual(["loud"]);
});

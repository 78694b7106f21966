/** What is particular to one kind, and what operators do with remote agents. */
import { afterAll, describe, expect, test } from "vitest";
import { parseConfig } from "#cli/config/load.ts";
import { SallyportClient } from "#client/client.ts";
import type { Diagnostics } from "#protocol/diagnostics.ts";
import type { NumberedEvent } from "#protocol/events.ts";
import { makeFolder } from "#test/support/cli.ts";
import { FakeA2a } from "#test/support/upstreams/a2a.ts";
import { FakeHermes } from "#test/support/upstreams/hermes.ts";
import { FakeOpenClawBridge, FakeOpenClawHooks } from "#test/support/upstreams/openclaw.ts";
import { FakePaperclip } from "#test/support/upstreams/paperclip.ts";
import { KEY, SECRET } from "#test/support/upstreams/upstream.ts";
import { FakeIronClaw, FakeZeroClaw } from "#test/support/upstreams/webhooks.ts";
import { ADA_TOKEN, useGateway } from "./fixture.ts";

const [hermes, bridge, hooks, paperclip, ironclaw, zeroclaw, remote] = [
  new FakeHermes(),
  new FakeOpenClawBridge(),
  new FakeOpenClawHooks(),
  new FakePaperclip(),
  new FakeIronClaw(),
  new FakeZeroClaw(),
  new FakeA2a("1.0"),
] as const;

const config = () =>
  [
    'identities = [{ id = "ada", token_env = "ADA_TOKEN" }]',
    'routing = [{ identity = "ada", default_agent = "hermes", allowed_agents = ["*"] }]',
    hermes.config("hermes", { endpoint: `${hermes.url}/v1` }),
    bridge.config("bridge"),
    bridge.config("wrong-reply-token", { reply_token_env: "WRONG" }),
    bridge.config("wrong-agent", { openclaw_agent_id: "nobody" }),
    bridge.config("no-plugin", { endpoint: hooks.url }),
    paperclip.config("paperclip"),
    ironclaw.config("ironclaw", { endpoint: `${ironclaw.url}/webhook` }),
    zeroclaw.config("zeroclaw"),
  ].join("\n");
const world = useGateway([hermes, bridge, hooks, paperclip, ironclaw, zeroclaw, remote], config);

async function eventWith(id: string, words: string) {
  for await (const event of world.client.events(id))
    if (JSON.stringify(event).includes(words)) return event as NumberedEvent & { code: string };
  throw new Error(`The run ended without "${words}"`);
}
const decide = (id: string, code: string, decision: string, client = world.client) =>
  client.request("POST", `/api/runs/${id}/approvals/${code}`, { json: { decision } });

describe("hermes", () => {
  test("its events become the transcript, and a person answers its questions", async () => {
    const { id, turn } = await world.begin(hermes, { agent: "hermes", message: "Tidy up" });
    hermes.emit(turn, { event: "tool.started", tool: "terminal", preview: "rm -rf old" });
    for (const [command, decision, verdict] of [
      ["rm -rf old", "allow", "once"],
      ["rm -rf new", "deny", "deny"],
    ] as const) {
      const asked = hermes.ask(turn, command);
      await decide(id, (await eventWith(id, `"subject":"${command}"`)).code, decision);
      expect(await asked).toBe(verdict);
    }
    hermes.emit(turn, { event: "tool.completed", tool: "terminal", error: false });
    turn.end({ text: "Tidy" });
    expect(await world.endOf(id)).toMatchObject({ text: "Tidy", usage: { input_tokens: 7, output_tokens: 3 } });
    const calls = (await world.events(id)).filter(({ type }) => type === "tool_call");
    expect(calls).toMatchObject([{ name: "terminal", status: "running" }, { status: "completed" }]);
  });

  test.each([
    ["while its events are read", false],
    ["after a restart", true],
  ])("a late yes never lands on a later command, %s", async (_when, restarts) => {
    const { id, turn } = await world.begin(hermes, { agent: "hermes", message: "x" });
    void hermes.ask(turn, "ls");
    const { code } = await eventWith(id, "approval");
    if (restarts) await world.gateway.restart();
    hermes.giveUp(turn);
    const later = hermes.ask(turn, "rm -rf everything");
    await decide(id, code, "allow");
    expect(await later).toBe("deny");
    await world.client.cancelRun(id);
  });
});

describe("openclaw-channel", () => {
  const reply = (token: string, body: object) =>
    fetch(`${world.gateway.url}/hooks/reply`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}` },
      body: JSON.stringify(body),
    }).then(({ status }) => status);

  test("a slash command arrives untouched, even where there is something to hand over", async () => {
    await world.exchange(hermes, { agent: "hermes", message: "Earlier", session: "mixed" }, { text: "ok" });
    const { turn } = await world.exchange(
      bridge,
      { agent: "bridge", message: "/status", session: "mixed" },
      { text: "Up" },
    );
    expect(turn.text).toBe("/status");
  });

  test("only the agent's own reply token ends its run, and silence is no reply", async () => {
    const { id } = await world.begin(bridge, { agent: "bridge", message: "x" });
    const forged = { requestId: id, message: "forged" };
    expect([await reply(KEY, forged), await reply("made-up-wrong-key", forged)]).toEqual([401, 202]);
    expect([await reply(SECRET, { requestId: id, message: "NO_REPLY" }), await reply(SECRET, forged)]).toEqual([
      200, 202,
    ]);
    expect((await world.endOf(id)).error?.message).toBe("OpenClaw ended the turn without a reply.");
  });

  test.each([{ session: "old plugin" }, {}])("a reply with no requestId goes by its sessionKey: %j", async (more) => {
    const { id, turn } = await world.begin(bridge, { agent: "bridge", message: "x", ...more });
    const body = { sessionKey: turn.session, message: "Found you." };
    expect([await reply("made-up-wrong-key", body), await reply(SECRET, { ...body, requestId: "run_gone" })]).toEqual([
      202, 202,
    ]);
    expect([await reply(SECRET, body), await reply(SECRET, body)]).toEqual([200, 202]);
    expect((await world.endOf(id)).text).toBe("Found you.");
  });

  test("diagnostics name what is wrong with a bridge, and the fix", async () => {
    bridge.gatewayUrl = "https://old.example.com";
    const { checks } = await world.client.request<Diagnostics>("GET", "/api/diagnostics");
    bridge.gatewayUrl = world.gateway.url;
    const install = expect.stringContaining("sallyport integrations install openclaw");
    expect(checks.filter(({ status }) => status !== "ok")).toMatchObject([
      {
        subject: "agent bridge",
        status: "warning",
        message: expect.stringContaining("https://old.example.com/hooks/reply"),
      },
      { subject: "agent wrong-reply-token", message: expect.stringContaining("reply token"), fix: install },
      { subject: "agent wrong-agent", fix: "Set openclaw_agent_id to one of: main." },
      { subject: "agent no-plugin", fix: install },
    ]);
  });
});

test("paperclip: progress is relayed once, an outage is outlasted, and the same words make a new issue", async () => {
  const { id, turn } = await world.begin(paperclip, { agent: "paperclip", message: "Ship it" });
  paperclip.issues.at(-1)!.comments.push("Half-way");
  await eventWith(id, "ACME-1: Half-way");
  Object.assign(paperclip, { outage: 503, paths: [] });
  await expect.poll(() => paperclip.paths).not.toEqual([]);
  paperclip.outage = undefined;
  turn.end({ text: "Shipped" });
  expect((await world.endOf(id)).text).toBe("Shipped");
  expect(JSON.stringify(await world.events(id)).match(/Half-way/g)).toHaveLength(1);
  expect(
    (await world.exchange(paperclip, { agent: "paperclip", message: "Ship it" }, { text: "Again" })).run.text,
  ).toBe("Again");
});

test("ironclaw: files past its limit go as links, and a message past its limit is not sent", async () => {
  const files = "abcdef".split("").map((name) => ({ name, data_base64: btoa(name) }));
  const { turn } = await world.exchange(ironclaw, { agent: "ironclaw", message: "x", files }, { text: "ok" });
  expect(turn.files.map(({ text }) => text).join("")).toBe("abcdef");
  const { error } = await world.client.createRun({ agent: "ironclaw", message: "é".repeat(20_000), wait: true });
  expect([error?.code, ironclaw.turns.length]).toEqual(["too_large", 1]);
});

test.each([
  ["ironclaw", 429, "The upstream answered 429: Rate limit exceeded"],
  ["zeroclaw", 408, "ZeroClaw stopped waiting for its agent."],
  ["zeroclaw", 413, "ZeroClaw takes messages of at most 64 KiB."],
])("%s: a %i names its cause", async (agent, status, message) => {
  ironclaw.limited = true;
  zeroclaw.outage = status;
  const { error } = await world.client.createRun({ agent, message: "x", wait: true });
  ironclaw.limited = false;
  expect(error?.message).toBe(message);
});

describe("registered A2A agents", () => {
  const folder = makeFolder();
  afterAll(() => folder.remove());
  const ada = () => new SallyportClient({ url: world.gateway.url, token: ADA_TOKEN });
  const cli = (args: string[], token = world.gateway.adminToken) =>
    folder.json(["agents", ...args], {
      env: { SALLYPORT_URL: world.gateway.url, SALLYPORT_TOKEN: token, REMOTE_KEY: KEY },
    });
  const register = (json: object, client = world.client) =>
    client.request("POST", "/api/remote-agents", { json: { id: "remote", endpoint: remote.url, ...json } });

  test("an operator registers one, a member finds it by skill and uses it, and then it is removed", async () => {
    const registered = await cli(["register", "Remote", remote.url, "--key-env", "REMOTE_KEY"]);
    expect(registered).toMatchObject({ id: "remote", description: "A remote agent", state: "ready" });
    await world.gateway.configure(`${config()}\n[limits]\nqueued_turns = 99`);
    expect((await cli(["list", "--skill", "Language"], ADA_TOKEN)).agents).toMatchObject([
      { id: "remote", state: "ready" },
    ]);
    expect((await world.exchange(remote, { agent: "remote", message: "Hei" }, { text: "Hello" })).run.text).toBe(
      "Hello",
    );
    const shown = await Promise.all(
      ["remote-agents", "config", "audit", "diagnostics"].map((path) => world.client.request("GET", `/api/${path}`)),
    );
    expect(JSON.stringify([registered, shown])).not.toContain(KEY);
    await cli(["remove", "remote"]);
    await expect(ada().createRun({ agent: "remote", message: "x" })).rejects.toMatchObject({ code: "unknown_agent" });
  });

  test("a member, a taken name, the gateway itself and a password in the URL are refused", async () => {
    await expect(register({}, ada())).rejects.toMatchObject({ code: "forbidden" });
    await expect(register({ id: "hermes" })).rejects.toMatchObject({ code: "conflict" });
    await expect(register({ endpoint: `${world.gateway.url}/a2a/hermes` })).rejects.toThrow("is this gateway");
    await expect(register({ endpoint: remote.url.replace("//", "//me:pw@") })).rejects.toThrow("password");
  });

  test("with require_approval, nothing is sent until someone other than the sender agrees", async () => {
    await register({ api_key: KEY, require_approval: true });
    const [refused, allowed] = [
      await ada().createRun({ agent: "remote", message: "Secret plans" }),
      await ada().createRun({ agent: "remote", message: "Harmless" }),
    ];
    const question = await eventWith(refused.id, "approval");
    expect(question).toMatchObject({ subject: "Secret plans" });
    await expect(decide(refused.id, question.code, "allow", ada())).rejects.toMatchObject({ code: "forbidden" });
    await decide(refused.id, question.code, "deny");
    expect((await world.endOf(refused.id)).error?.message).toBe("Nothing was sent to remote. Denied by admin.");
    expect(remote.turns).toEqual([]);
    await decide(allowed.id, (await eventWith(allowed.id, "approval")).code, "allow");
    await expect.poll(() => remote.turns).toMatchObject([{ text: "Harmless" }]);
    remote.turns[0]!.end({ text: "Done" });
    expect((await world.endOf(allowed.id)).text).toBe("Done");
  });
});

describe("config errors name the fix", () => {
  const endpoint = 'endpoint = "https://agent.example.com"';
  test.each([
    [`kind = "openclaw-http", ${endpoint}`, /retired.*openclaw-channel.*integrations install openclaw/],
    [`kind = "openai-compat", model = "openclaw/main", ${endpoint}`, /OpenClaw agent.*openclaw-channel/],
    [`kind = "ironclaw", signing_secret_env = "S", allow_model_override = true, ${endpoint}`, /never told a model/],
    ['kind = "hermes", endpoint = "https://Gateway.example.com:443/v1"', /is this gateway/],
  ])("%s", (keys, message) => {
    const text = `gateway.public_url = "https://gateway.example.com"\nagents = [{ id = "a", ${keys} }]`;
    expect(() => parseConfig(text, "sallyport.toml")).toThrow(message);
  });

  test("a gateway refuses a config that points at itself, by any name of loopback", async () => {
    const itself = hermes.config("loop", { endpoint: world.gateway.url.replace("127.0.0.1", "localhost") });
    await expect(world.gateway.configure(itself)).rejects.toThrow("The endpoint of loop is this gateway");
  });
});

import { execFileSync } from "node:child_process";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { SallyportClient } from "#client/client.ts";
import type { CreatedToken, IdentityInfo, Pairing } from "#protocol/directory.ts";
import type { AuditList } from "#protocol/ledger.ts";
import { CLOSE_REVOKED } from "#protocol/link.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";

let gateway: TestGateway;
let runner: FakeRunner;
let telegram: FakeTelegram;

const post = <Answer>(path: string, json?: object) => gateway.client.request<Answer>("POST", path, { json });
const as = (token: string) => new SallyportClient({ url: gateway.url, token });
const createToken = (request: object) => post<CreatedToken>("/api/tokens", request);

beforeAll(async () => {
  telegram = await new FakeTelegram().start();
  const config = `
    identities = [
      { id = "olga", role = "operator", aliases = [{ channel = "telegram", id = 1 }] },
      { id = "ada", groups = ["staff"], aliases = [{ channel = "telegram", id = 2 }], token_env = "ADA" },
    ]
    routing = [{ default_agent = "one", allowed_agents = ["*"] }]
    agents = [
      { id = "one", kind = "cli", command = "cat" },
      { id = "two", kind = "cli", command = "cat" },
      { id = "far", kind = "cli", command = "cat", pool = "far" },
    ]
    ${telegram.config({ pairing: true })}`;
  gateway = await startGateway({ config, env: { ...telegram.env, ADA: "ada-token" } });
  telegram.gatewayUrl = gateway.url;
  runner = await FakeRunner.start(gateway, {
    onJob: ({ job }) => (job.message === "hold" ? undefined : `got ${job.message}`),
  });
});
afterAll(async () => {
  runner.stop();
  await Promise.all([gateway.stop(), telegram.stop()]);
});

describe("tokens", () => {
  test("one acts as its identity, and is stored only as a hash", async () => {
    const { id, token } = await createToken({ identity: "ada", name: "laptop" });
    expect((await as(token).createRun({ message: "x", wait: true })).identity).toBe("ada");
    const listed = JSON.stringify(await gateway.client.request("GET", "/api/tokens"));
    expect(listed).toContain(id);
    expect(listed).not.toContain(token);
    const filesWith = (text: string) => execFileSync("grep", ["-rl", text, gateway.stateDir]);
    expect(filesWith(id).length).toBeGreaterThan(0);
    expect(() => filesWith(token)).toThrow("Command failed");
  });

  test("a scoped one reaches only its agents, and has no operator's powers", async () => {
    const outside = await as((await createToken({ identity: "olga" })).token).createRun({
      agent: "one",
      message: "x",
      wait: true,
    });
    const scoped = as((await createToken({ identity: "olga", agents: ["two"] })).token);
    expect((await scoped.createRun({ message: "x", wait: true })).agent).toBe("two");
    await expect(scoped.createRun({ agent: "one", message: "x" })).rejects.toMatchObject({ code: "agent_not_allowed" });
    await expect(scoped.getRun(outside.id)).rejects.toMatchObject({ code: "not_found" });
    await expect(scoped.request("POST", "/api/tokens", { json: { identity: "olga" } })).rejects.toMatchObject({
      code: "forbidden",
    });
  });

  test("one expires", async () => {
    const { token } = await createToken({ identity: "ada", expires_in_ms: 1 });
    await expect
      .poll(() =>
        as(token)
          .listRuns()
          .catch(({ code }) => code),
      )
      .toBe("unauthorized");
  });

  test("revoking one ends the streams that it holds open", async () => {
    const { id, token } = await createToken({ identity: "ada" });
    const run = await as(token).createRun({ message: "hold" });
    const stream = await fetch(`${gateway.url}/api/runs/${run.id}/events`, {
      headers: { authorization: `Bearer ${token}` },
    });
    await gateway.client.request("DELETE", `/api/tokens/${id}`);
    await (await runner.attemptFor(run.id)).finish({ text: "for the token's holder" });
    expect(await stream.text()).not.toContain("holder");
    await expect(as(token).getRun(run.id)).rejects.toMatchObject({ code: "unauthorized" });
  });

  test("a pool's opens that pool alone, and revoking it closes its sockets", async () => {
    const { id, token } = await createToken({ pool: "far" });
    const headers = { authorization: `Bearer ${token}` };
    const elsewhere = await gateway.client.createRun({ agent: "one", message: "x", wait: true });
    const body = JSON.stringify({ runner_id: "r", offer: "o", timeout_ms: 1000 });
    expect(
      (await fetch(`${gateway.url}/runner/runs/${elsewhere.id}/start`, { method: "POST", headers, body })).status,
    ).toBe(404);
    const far = await FakeRunner.start(gateway, { pool: "far", token });
    expect((await gateway.client.createRun({ agent: "far", message: "x", wait: true })).status).toBe("succeeded");
    await gateway.client.request("DELETE", `/api/tokens/${id}`);
    await expect.poll(() => far.closeCode).toBe(CLOSE_REVOKED);
    far.stop();
  });
});

describe("pairing", () => {
  async function codeFor(from: string) {
    await telegram.say({ from, text: "hello?" });
    await expect.poll(() => telegram.textIn(from)).toContain("pairing code");
    return /!pair (\w+)/.exec(telegram.textIn(from))![1]!;
  }

  test("a stranger gets one code and starts nothing, until an operator accepts it in chat", async () => {
    const code = await codeFor("100");
    await telegram.say({ from: "100", text: "hello??" });
    await telegram.say({ from: "2", text: `!pair ${code}` });
    await expect.poll(() => telegram.textIn("2")).toContain("Only an operator");
    await telegram.say({ from: "1", text: `!pair ${code} grace staff` });
    await telegram.say({ from: "100", text: "!whoami" });
    await expect.poll(() => telegram.textIn("100")).toContain("You are grace (member). Groups: staff.");
    expect(telegram.textIn("100").match(/pairing code/g)).toHaveLength(1);
    expect(runner.jobs.filter(({ message }) => message.includes("hello?"))).toEqual([]);
  });

  test("a code joins a sender to an identity that exists, once", async () => {
    const code = await codeFor("101");
    const identity = await post<IdentityInfo>(`/api/pairings/${code}/accept`, { identity: "ada" });
    expect(identity.aliases.map(({ id }) => id)).toEqual(["2", "101"]);
    await expect(post(`/api/pairings/${code}/accept`, {})).rejects.toMatchObject({ code: "not_found" });
  });

  test("strangers can make the bot say only so much", async () => {
    for (let from = 200; from < 225; from++) await telegram.say({ from: String(from), text: "hi" });
    expect((await gateway.client.request<{ pairings: Pairing[] }>("GET", "/api/pairings")).pairings).toHaveLength(20);
  });
});

test("an alias belongs to one identity", async () => {
  const aliases = [{ channel: "telegram", id: "2" }];
  await expect(post("/api/identities", { id: "eve", aliases })).rejects.toThrow("already belongs to ada");
});

test("a disabled identity loses its chat and every token, until it is enabled", async () => {
  const { token } = await createToken({ identity: "ada" });
  await post("/api/identities/ada/disable");
  await telegram.say({ from: "2", text: "while disabled" });
  for (const held of [token, "ada-token"])
    await expect(as(held).listRuns()).rejects.toMatchObject({ code: "unauthorized" });
  await post("/api/identities/ada/enable");
  await telegram.say({ from: "2", text: "enabled again" });
  await expect.poll(() => telegram.textIn("2")).toContain("got enabled again");
  expect(telegram.textIn("2")).not.toContain("while disabled");
  expect((await as(token).listRuns()).runs).not.toEqual([]);
});

test("the audit log has the refusals and the operators' actions", async () => {
  const actions = async () =>
    (await gateway.client.request<AuditList>("GET", "/api/audit?limit=200")).records.map(
      (r) => `${r.identity} ${r.action}`,
    );
  await expect
    .poll(actions)
    .toEqual(
      expect.arrayContaining([
        "admin config.pushed",
        "admin token.revoked",
        "olga refused.agent_not_allowed",
        "ada refused.forbidden",
        "olga identity.paired",
        "admin identity.disabled",
      ]),
    );
});

/** A token's scope bounds all that it can read, and what a caller may not do leaves nothing stored. */
import { globSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { SallyportClient } from "#client/client.ts";
import type { CreatedToken } from "#protocol/directory.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";

const KIB = 1024;

let gateway: TestGateway;
let runner: FakeRunner;

async function as(identity: string, agents?: string[]) {
  const { token } = await gateway.client.request<CreatedToken>("POST", "/api/tokens", { json: { identity, agents } });
  return new SallyportClient({ url: gateway.url, token });
}

const storedFiles = () => globSync("gateway/**/blobs/*", { cwd: gateway.stateDir }).length;

beforeAll(async () => {
  const config = `
    identities = [{ id = "ada", groups = ["staff"] }, { id = "bob", groups = ["staff"] }, { id = "guest" },
      { id = "capped", groups = ["staff"] }, { id = "hoarder", groups = ["staff"] }]
    routing = [{ group = "staff", default_agent = "payroll", allowed_agents = ["*"] }]
    agents = [{ id = "payroll", kind = "cli", command = "cat" }, { id = "echo", kind = "cli", command = "cat" }]
    budgets = [{ identity = "capped", usd = 1 }]
    limits = { upload_bytes_per_day = ${300 * KIB} }`;
  gateway = await startGateway({ config });
  const usage = { input_tokens: 1, output_tokens: 1, cost_usd: 2 };
  runner = await FakeRunner.start(gateway, { onJob: ({ job }) => ({ text: job.message, usage }) });
});
afterAll(async () => {
  runner.stop();
  await gateway.stop();
});

describe("a token that is scoped to one agent", () => {
  test("is handed no exchange with another", async () => {
    const [ada, scoped] = [await as("ada"), await as("ada", ["echo"])];
    for (const session of ["scoped", "open"]) await ada.createRun({ message: "the salaries", session, wait: true });
    expect((await scoped.createRun({ message: "hi", session: "scoped", wait: true })).text).toBe("hi");
    const open = await ada.createRun({ agent: "echo", message: "hi", session: "open", wait: true });
    expect(open.text).toContain("the salaries");
  });

  test("is not given another's run for repeating its key", async () => {
    const ask = (client: SallyportClient) => client.createRun({ message: "salaries" }, { idempotencyKey: "shared" });
    await ask(await as("ada"));
    await expect(ask(await as("ada", ["echo"]))).rejects.toMatchObject({ code: "conflict" });
  });

  test("cannot send on a file that was uploaded for another", async () => {
    const payroll = await as("ada", ["payroll"]);
    const { upload_id } = await payroll.upload("salaries.csv", new Uint8Array(1));
    const request = { message: "x", files: [{ upload_id }], wait: true };
    await expect((await as("ada", ["echo"])).createRun(request)).rejects.toMatchObject({ code: "not_found" });
    expect((await payroll.createRun(request)).status).toBe("succeeded");
  });
});

describe("uploads", () => {
  test("are refused to a member who may start nothing", async () => {
    const before = storedFiles();
    await expect((await as("guest")).upload("a", new Uint8Array(1))).rejects.toMatchObject({ code: "no_route" });
    expect(storedFiles()).toBe(before);
  });

  test("have a quota for each identity, which holds against simultaneous requests", async () => {
    const [hoarder, before] = [await as("hoarder"), storedFiles()];
    const upload = (client: SallyportClient) =>
      client.upload("a", new Uint8Array(100 * KIB)).then(
        () => "stored",
        ({ code }) => code,
      );
    const results = await Promise.all([1, 2, 3, 4].map(() => upload(hoarder)));
    expect(results.sort((a, b) => a.localeCompare(b))).toEqual(["rate_limited", "stored", "stored", "stored"]);
    expect(storedFiles()).toBe(before + 3);
    expect(await upload(await as("bob"))).toBe("stored");
  });
});

test("past a cap, a repeated key gives the first run, and neither it nor a refusal keeps its files", async () => {
  const capped = await as("capped");
  const request = { message: "x", files: [{ name: "a", data_base64: "YQ==" }], wait: true };
  const first = await capped.createRun(request, { idempotencyKey: "first" });
  await expect.poll(() => capped.request("GET", "/api/spend")).toMatchObject({ spend: [{ cost_usd: 2 }] });
  const before = storedFiles();
  await expect(capped.createRun(request)).rejects.toMatchObject({ code: "over_budget" });
  expect((await capped.createRun(request, { idempotencyKey: "first" })).id).toBe(first.id);
  await expect.poll(storedFiles, { timeout: 10_000 }).toBe(before);
});

test("a repeated key gives the first run though a budget has since come to refuse its caller", async () => {
  const bob = await as("bob");
  const first = await bob.createRun({ message: "x", wait: true }, { idempotencyKey: "early" });
  await expect.poll(() => bob.request("GET", "/api/spend")).toMatchObject({ spend: [{ cost_usd: 2 }] });
  const { config } = await gateway.client.request<{ config: { budgets: object[] } }>("GET", "/api/config");
  config.budgets.push({ identity: "bob", usd: 1 });
  await gateway.client.request("PUT", "/api/config", { json: config });
  await expect(bob.createRun({ message: "x" })).rejects.toMatchObject({ code: "over_budget" });
  expect((await bob.createRun({ message: "x" }, { idempotencyKey: "early" })).id).toBe(first.id);
});

test.each([
  [64, 202],
  [65, 400],
  [2000, 400],
])("metadata that is nested %d deep is answered with %d", async (depth, status) => {
  const response = await fetch(`${gateway.url}/api/runs`, {
    method: "POST",
    headers: { authorization: `Bearer ${gateway.adminToken}`, "content-type": "application/json" },
    body: `{"message":"x","metadata":{"a":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}}`,
  });
  expect(response.status).toBe(status);
  expect((await response.text()).includes("nested more than 64 deep")).toBe(status === 400);
});

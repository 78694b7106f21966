/** The real Paperclip, in both roles. It is slow to start, so they share one. */
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { AgentList } from "#protocol/diagnostics.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { startPaperclip, type Paperclip } from "./paperclip.ts";
import { freePort } from "./programs.ts";

/** Paperclip's own agent: a script, run by its `process` adapter, that works through the API. */
const WORKER = `
  const { PAPERCLIP_API_URL, PAPERCLIP_API_KEY, PAPERCLIP_RUN_ID, PAPERCLIP_COMPANY_ID, PAPERCLIP_AGENT_ID } = process.env;
  async function api(method, route, body) {
    const headers = { authorization: "Bearer " + PAPERCLIP_API_KEY, "x-paperclip-run-id": PAPERCLIP_RUN_ID };
    if (body && !(body instanceof FormData)) [body, headers["content-type"]] = [JSON.stringify(body), "application/json"];
    const response = await fetch(PAPERCLIP_API_URL + "/api" + route, { method, headers, body });
    if (!response.ok) throw new Error(route + ": " + (await response.text()));
    return response;
  }
  const company = "/companies/" + PAPERCLIP_COMPANY_ID;
  const [issue] = await (await api("GET", company + "/issues?status=todo,in_progress&assigneeAgentId=" + PAPERCLIP_AGENT_ID)).json();
  if (!issue) process.exit();
  const route = "/issues/" + issue.id;
  await api("POST", route + "/comments", { body: "Working on it." });
  if (issue.title.includes("for ever")) await new Promise((resolve) => setTimeout(resolve, 600000));
  const [given] = await (await api("GET", route + "/attachments")).json();
  const form = new FormData();
  const text = await (await api("GET", "/attachments/" + given.id + "/content")).text();
  form.set("file", new File([text.toUpperCase()], "loud.txt", { type: "text/plain" }));
  await api("POST", company + route + "/attachments", form);
  await api("PATCH", route, { status: "done", comment: "It is in capitals now." });
`;

const port = await freePort();
/** By name, as a deployed gateway is: Paperclip waits ten times as long for a bare address. */
const origin = `http://localhost:${port}`;
let paperclip: Paperclip;
let gateway: TestGateway;

beforeAll(async () => {
  paperclip = await startPaperclip({ PAPERCLIP_HTTP_ADAPTER_PRIVATE_ENDPOINT_ALLOWLIST: origin });
});
afterAll(() => paperclip?.stop());

describe("as one of our agents", () => {
  beforeAll(async () => {
    const { url, api, companyId } = paperclip;
    const adapterConfig = { command: process.execPath, args: ["--input-type=module", "--eval", WORKER] };
    const worker = await api("POST", `/companies/${companyId}/agents`, {
      name: "Worker",
      adapterType: "process",
      adapterConfig,
    });
    const { token } = await api("POST", "/board-api-keys", { name: "Sallyport" });
    const keys = `kind = "paperclip", endpoint = "${url}", api_key_env = "KEY", company_id = "${companyId}"`;
    const config = `agents = [{ id = "acme", ${keys}, assignee_id = "${worker.id}" }, { id = "typo", ${keys}, assignee_id = "worker" }]`;
    gateway = await startGateway({ config, env: { KEY: token } });
  });
  afterAll(() => gateway?.stop());

  test("the probe passes, and names the agents when the assignee is wrong", async () => {
    const { agents } = await gateway.client.request<AgentList>("GET", "/api/agents");
    expect(agents).toMatchObject([
      { state: "ready" },
      { state: "unreachable", fix: expect.stringContaining("(Worker)") },
    ]);
  });

  test("an issue with a file is worked on, and its summary and new file come back", async () => {
    const files = [{ name: "quiet.txt", type: "text/plain", data_base64: btoa("hello") }];
    const run = await gateway.client.createRun({ agent: "acme", message: "Make this loud", files, wait: true });
    expect(run).toMatchObject({ text: "It is in capitals now.", artifacts: [{ name: "loud.txt" }] });
    expect(await (await fetch(run.artifacts[0]!.url)).text()).toBe("HELLO");
  });

  test("progress is relayed, and a cancel after a restart of the gateway stops Paperclip's run", async () => {
    const { id } = await gateway.client.createRun({ agent: "acme", message: "Think for ever" });
    for await (const event of gateway.client.events(id)) if (JSON.stringify(event).includes("Working on it.")) break;
    await gateway.restart();
    await gateway.client.cancelRun(id);
    expect((await Array.fromAsync(gateway.client.events(id))).at(-1)).toMatchObject({ code: "cancelled" });
    const issues = await paperclip.api("GET", `/companies/${paperclip.companyId}/issues?status=cancelled`);
    expect(issues).toMatchObject([{ title: "Think for ever" }]);
    await expect
      .poll(() => paperclip.api("GET", `/issues/${issues[0].id}/runs`))
      .toMatchObject([{ status: "cancelled" }]);
  });
});

describe("as the employer of one, through its `http` adapter", () => {
  let runner: FakeRunner;
  let company: string;
  let agent: string;

  beforeAll(async () => {
    company = paperclip.companyId;
    const adapterConfig = { url: `${origin}/hooks/paperclip`, headers: { authorization: "Bearer hook-secret" } };
    agent = (
      await paperclip.api("POST", `/companies/${company}/agents`, { name: "Coder", adapterType: "http", adapterConfig })
    ).id;
    const { token } = await paperclip.api("POST", `/agents/${agent}/keys`, { name: "sallyport" });
    const config = `
    agents = [{ id = "one", kind = "cli", command = "cat" }]
    [[hooks]]
    id = "paperclip"
    identity = "admin"
    secret_env = "SECRET"
    paperclip = { url = "${paperclip.url}", api_key_env = "KEY", company_id = "${company}" }`;
    gateway = await startGateway({ config, port, env: { SECRET: "hook-secret", KEY: token } });
    runner = await FakeRunner.start(gateway);
  });
  afterAll(async () => {
    runner?.stop();
    await gateway?.stop();
  });

  /** Assigns an issue, and gives it once Paperclip's run for it has ended. */
  async function assign(title: string) {
    const { id } = await paperclip.api("POST", `/companies/${company}/issues`, { title, assigneeAgentId: agent });
    const run = async () => (await paperclip.api("GET", `/issues/${id}/runs`)).at(-1)?.status ?? "queued";
    await expect.poll(run).not.toMatch(/queued|running/);
    const comments: { body: string }[] = await paperclip.api("GET", `/issues/${id}/comments`);
    return {
      run: await run(),
      status: (await paperclip.api("GET", `/issues/${id}`)).status,
      comments: comments.map(({ body }) => body),
      jobs: runner.jobs.filter(({ message }) => message.includes(title)).length,
    };
  }

  test("an assigned issue gets the reply and the cost, and is done", async () => {
    runner.onJob = () => ({ text: "Fixed.", usage: { input_tokens: 10, output_tokens: 5, cost_usd: 0.25 } });
    expect(await assign("Fix the build")).toEqual({ run: "succeeded", status: "done", comments: ["Fixed."], jobs: 1 });
    expect(await paperclip.api("GET", `/companies/${company}/costs/summary`)).toMatchObject({ spendCents: 25 });
  });

  test("a run that outlasts the wake is written back later", async () => {
    runner.onJob = () => undefined;
    expect(await assign("Rewrite it all")).toEqual({
      run: "succeeded",
      status: "in_review",
      comments: ["Still working. The result will be posted here."],
      jobs: 1,
    });
    await (
      await runner.attemptFor(runner.jobs.at(-1)!.run_id)
    ).finish({ text: "Rewritten.", usage: { input_tokens: 1, output_tokens: 1, cost_usd: 0.5 } });
    const done = () => paperclip.api("GET", `/companies/${company}/issues?status=done`);
    await expect.poll(done).toContainEqual(expect.objectContaining({ title: "Rewrite it all" }));
    expect(runner.jobs.filter(({ message }) => message.includes("Rewrite it all"))).toHaveLength(1);
    expect(await paperclip.api("GET", `/companies/${company}/costs/summary`)).toMatchObject({ spendCents: 75 });
  });

  test("a failed run says why, and leaves the issue open", async () => {
    runner.onJob = () => ({ error: { code: "timeout", message: "Too slow." } });
    expect(await assign("Boil the ocean")).toMatchObject({
      run: "failed",
      status: expect.not.stringMatching("done"),
      comments: expect.arrayContaining(["one failed (timeout): Too slow."]),
      jobs: 1,
    });
    expect(await gateway.client.request("GET", "/api/deliveries")).toMatchObject({ deliveries: [] });
  });
});

/** The real Paperclip employs one of our agents through its `http` adapter. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { startPaperclip, type Paperclip } from "./paperclip.ts";
import { freePort } from "./programs.ts";

let paperclip: Paperclip;
let gateway: TestGateway;
let runner: FakeRunner;
let company: string;
let agent: string;

beforeAll(async () => {
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  paperclip = await startPaperclip({ PAPERCLIP_HTTP_ADAPTER_PRIVATE_ENDPOINT_ALLOWLIST: origin });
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
  await Promise.all([gateway?.stop(), paperclip?.stop()]);
});

/** Assigns an issue, and gives it once Paperclip's run for it has ended. */
async function assign(title: string, timeout = 180_000) {
  const { id } = await paperclip.api("POST", `/companies/${company}/issues`, { title, assigneeAgentId: agent });
  const run = async () => (await paperclip.api("GET", `/issues/${id}/runs`)).at(-1)?.status ?? "queued";
  await expect.poll(run, { timeout }).not.toMatch(/queued|running/);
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
  expect(await assign("Rewrite it all", 300_000)).toMatchObject({ run: "succeeded", jobs: 1 });
  await (await runner.attemptFor(runner.jobs.at(-1)!.run_id)).finish({ text: "Rewritten." });
  const done = () => paperclip.api("GET", `/companies/${company}/issues?status=done`);
  await expect.poll(done).toContainEqual(expect.objectContaining({ title: "Rewrite it all" }));
  expect(runner.jobs.filter(({ message }) => message.includes("Rewrite it all"))).toHaveLength(1);
}, 600_000);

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

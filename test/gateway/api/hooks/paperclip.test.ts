import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { z } from "zod";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { startListener, type Heard, type Listener } from "#test/support/listener.ts";

const WRITES: [RegExp, z.ZodType][] = [
  [/^POST \/api\/issues\/[\w-]+\/comments$/, z.strictObject({ body: z.string().min(1) })],
  [/^PATCH \/api\/issues\/[\w-]+$/, z.strictObject({ status: z.literal("done") })],
  [
    /^POST \/api\/companies\/acme\/cost-events$/,
    z.object({
      agentId: z.uuid(),
      provider: z.string(),
      model: z.string(),
      costCents: z.int(),
      occurredAt: z.iso.datetime(),
    }),
  ],
];

function fakePaperclip({ method, path, headers, body }: Heard) {
  if (headers.authorization !== "Bearer pcp_made_up" || !headers["x-paperclip-run-id"])
    return new Response(null, { status: 401 });
  if (path.includes("/deleted")) return new Response(null, { status: 404 });
  if (path.includes("/slow/comments")) return new Response(null, { status: 504 });
  const schema = WRITES.find(([route]) => route.test(`${method} ${path}`))?.[1];
  return new Response(null, { status: !schema ? 404 : schema.safeParse(JSON.parse(body)).success ? 201 : 400 });
}

let gateway: TestGateway;
let runner: FakeRunner;
let paperclip: Listener;

beforeAll(async () => {
  paperclip = await startListener(fakePaperclip);
  const config = `
    agents = [{ id = "one", kind = "cli", command = "cat" }]
    [[hooks]]
    id = "paperclip"
    identity = "admin"
    secret_env = "SECRET"
    paperclip = { url = "${paperclip.url}/api/", api_key_env = "KEY", company_id = "acme" }`;
  gateway = await startGateway({ config, env: { SECRET: "hook-secret", KEY: "pcp_made_up" } });
  runner = await FakeRunner.start(gateway);
});
beforeEach(() => {
  runner.attempts.length = 0;
  paperclip.heard.length = 0;
});
afterAll(async () => {
  runner.stop();
  paperclip.stop();
  await gateway.stop();
});

async function wake(context: object, runId: string = randomUUID(), secret = "hook-secret") {
  const body = { agentId: randomUUID(), runId, context, paperclipRuntimeTools: { bearerToken: "made-up" } };
  const init = { method: "POST", headers: { authorization: `Bearer ${secret}` }, body: JSON.stringify(body) };
  return (await fetch(`${gateway.url}/hooks/paperclip`, init)).status;
}

const written = () => paperclip.heard.map(({ body }) => JSON.parse(body));
const task = (issueId: string) => ({ issueId, paperclipTaskMarkdown: `Do ${issueId}` });

test("the comment, the cost and the status are written before the wake is answered, and only once", async () => {
  runner.onJob = () => ({ text: "Done, @ceo", usage: { input_tokens: 10, output_tokens: 5, cost_usd: 0.257 } });
  expect([await wake(task("a"), "run-1"), await wake(task("a"), "run-1")]).toEqual([200, 200]);
  expect(runner.jobs).toMatchObject([{ message: "Do a" }]);
  expect(written()).toMatchObject([
    { body: "Done, @\u2060ceo" },
    { issueId: "a", heartbeatRunId: "run-1", costCents: 26, inputTokens: 10, outputTokens: 5 },
    { status: "done" },
  ]);
});

test("a failed run says why and fails the wake", async () => {
  runner.onJob = () => ({ error: { code: "timeout", message: "Too slow." } });
  expect(await wake(task("b"))).toBe(502);
  expect(written()).toEqual([{ body: "one failed (timeout): Too slow." }]);
});

test("a mention is answered, and leaves the issue's status alone", async () => {
  runner.onJob = ({ job }) => job.message;
  const context = { issueId: "c", paperclipIssue: { title: "T" }, paperclipWakeComment: { body: "Why?" } };
  await wake({ ...context, wakeReason: "issue_comment_mentioned", wakeCommentId: "1" });
  expect(written()).toEqual([{ body: "T\n\nWhy?" }]);
});

test("a wake for an issue under way joins its run, and a new comment is new work", async () => {
  const { promise: released, resolve: release } = Promise.withResolvers<string>();
  runner.onJob = () => released;
  const first = wake(task("e"));
  const running = () => gateway.client.listRuns().then(({ runs }) => runs.filter(({ status }) => status === "running"));
  await expect.poll(running).toHaveLength(1);
  const again = wake({ ...task("e"), wakeReason: "timer" });
  const comment = wake({ issueId: "e", paperclipTaskMarkdown: "And this", wakeCommentId: "2" });
  await expect.poll(async () => (await gateway.client.listRuns()).runs[0]?.status).toBe("queued");
  release("Done");
  expect(await Promise.all([first, again, comment])).toEqual([200, 200, 200]);
  expect(runner.jobs.map(({ message }) => message)).toEqual(["Do e", "And this"]);
});

test("an assignment is new work while a mention is being answered", async () => {
  const { promise: released, resolve: release } = Promise.withResolvers<string>();
  runner.onJob = () => released;
  const latest = async () => (await gateway.client.listRuns()).runs[0]?.status;
  const mention = wake({ issueId: "f", paperclipTaskMarkdown: "Why?", wakeReason: "issue_comment_mentioned" });
  await expect.poll(latest).toBe("running");
  const assignment = wake({ ...task("f"), wakeReason: "issue_assigned" });
  await expect.poll(latest).toBe("queued");
  release("Done");
  expect(await Promise.all([mention, assignment])).toEqual([200, 200]);
  expect(runner.jobs.map(({ message }) => message)).toEqual(["Why?", "Do f"]);
});

test("a write that Paperclip refuses fails the wake, and is kept as a failed delivery", async () => {
  runner.onJob = () => "Done";
  expect(await wake(task("deleted"))).toBe(502);
  await expect
    .poll(() => gateway.client.request("GET", "/api/deliveries"))
    .toMatchObject({
      deliveries: expect.arrayContaining([expect.objectContaining({ reason: "The callback answered 404." })]),
    });
});

test("a reminder, a wake with no issue and a wrong secret start nothing", async () => {
  for (const wakeReason of ["missing_issue_comment", "finish_successful_run_handoff", "issue_monitor_due"]) {
    expect(await wake({ ...task("a"), wakeReason })).toBe(200);
  }
  expect(await wake({ wakeReason: "timer" })).toBe(200);
  expect(await wake(task("../x"))).toBe(400);
  expect(await wake(task("d"), "run", "wrong")).toBe(401);
  expect([runner.jobs, written()]).toEqual([[], []]);
});

test("a comment that a proxy answers with 504 may have arrived, so it is not sent again", async () => {
  runner.onJob = () => "Done";
  expect(await wake(task("slow"))).toBe(502);
  expect(paperclip.heard.filter(({ path }) => path.endsWith("/comments"))).toHaveLength(1);
  const unknown = expect.objectContaining({ state: "unknown", reason: "The callback answered 504." });
  await expect
    .poll(() => gateway.client.request("GET", "/api/deliveries"))
    .toMatchObject({ deliveries: expect.arrayContaining([unknown]) });
});

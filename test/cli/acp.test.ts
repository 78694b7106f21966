/** The built `sallyport acp`, driven by the official SDK's client. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { PACKAGE_ROOT } from "#cli/host/package-root.ts";
import { FAILURE, useGateway } from "#test/gateway/api/openai/fixture.ts";
import { makeFolder } from "#test/support/cli.ts";

const t = useGateway();
const folder = makeFolder();
afterAll(() => folder.remove());

async function open(token = "ada-token") {
  const env = { SALLYPORT_URL: t.gateway.url, SALLYPORT_TOKEN: token };
  const child = spawn(process.execPath, [path.join(PACKAGE_ROOT, "dist/cli/main.js"), "acp"], { cwd: folder.dir, env });
  onTestFinished(() => void child.kill("SIGKILL"));
  const updates: acp.SessionUpdate[] = [];
  const { agent } = acp
    .client({ name: "test" })
    .onNotification("session/update", ({ params }) => void updates.push(params.update))
    .onRequest("session/request_permission", ({ params: { toolCall, options } }) => {
      const { optionId } = options.find(
        ({ kind }) => kind === (toolCall.title === "ls" ? "allow_once" : "reject_once"),
      )!;
      return { outcome: { outcome: "selected", optionId } };
    })
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
  const { sessionId } = await agent.request("session/new", { cwd: folder.dir, mcpServers: [] });
  const prompt = (text: string, ...more: acp.ContentBlock[]) =>
    agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }, ...more] });
  return { child, agent, sessionId, updates, prompt };
}

test("a turn's events, reply and files arrive as updates, and turns share a session", async () => {
  const { prompt, updates } = await open();
  t.runner.onJob = async (attempt) => {
    await attempt.report([
      { type: "thinking", text: "Hm." },
      { type: "tool_call", id: "1", status: "running", name: "Bash", input: "ls" },
      { type: "tool_call", id: "1", status: "completed", output: "a.txt" },
      { type: "status", plan: [{ text: "Look", status: "completed" }] },
      { type: "text", text: "Hel" },
    ]);
    await attempt.addArtifact("out.txt", "text/plain", "x");
    return "Hello";
  };
  const attached = { type: "resource", resource: { uri: "file:///src/a%20b.md#L1", text: "# A" } } as const;
  expect(await prompt("hi", attached, { type: "image", mimeType: "image/png", data: btoa("png") })).toEqual({
    stopReason: "end_turn",
  });
  expect(updates).toMatchObject([
    { sessionUpdate: "agent_thought_chunk", content: { text: "Hm." } },
    { sessionUpdate: "tool_call", title: "Bash", status: "in_progress" },
    { sessionUpdate: "tool_call_update", status: "completed", content: [{ content: { text: "a.txt" } }] },
    { sessionUpdate: "plan", entries: [{ content: "Look" }] },
    { content: { text: "Hel" } },
    { content: { text: "lo" } },
    { content: { type: "resource_link", name: "out.txt" } },
  ]);
  t.runner.onJob = () => FAILURE;
  await expect(prompt("again")).rejects.toThrow("exited with 3");
  const [first, second] = t.runner.jobs;
  expect(first!.files.map(({ name }) => name)).toEqual(["a b.md", "image.png"]);
  expect(second!.session!.key).toBe(first!.session!.key);
});

test("approvals become permission requests", async () => {
  t.runner.onJob = async (attempt) => {
    const ask = async (subject: string) => (await attempt.ask({ id: subject, kind: "tool", subject }))!.allowed;
    return `${await ask("ls")} ${await ask("rm")}`;
  };
  const { prompt, updates } = await open();
  await prompt("go");
  expect(updates).toMatchObject([{ content: { text: "true false" } }]);
});

test("a caller who is no approver cannot allow, and can cancel", async () => {
  t.runner.onJob = (attempt) => void attempt.ask({ id: "1", kind: "tool", subject: "ls" });
  const { prompt, updates, agent, sessionId } = await open("bob-token");
  const turn = prompt("go");
  await expect.poll(() => JSON.stringify(updates)).toContain("Only an operator or an approver");
  await agent.notify("session/cancel", { sessionId });
  expect(await turn).toEqual({ stopReason: "cancelled" });
});

test.each(["stdin closes", "it is signalled"])("its run is stopped when %s", async (how) => {
  t.runner.onJob = () => undefined;
  const { prompt, child } = await open();
  prompt("long").catch(() => undefined);
  const { job } = await t.runner.attemptFor("long");
  if (how === "stdin closes") child.stdin.end();
  else child.kill("SIGTERM");
  expect(await once(child, "exit")).toEqual([0, null]);
  expect((await t.gateway.client.getRun(job.run_id)).status).toBe("cancelled");
});

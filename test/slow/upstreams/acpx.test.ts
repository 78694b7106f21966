/** The real acpx drives `sallyport acp`. */
import { execFile } from "node:child_process";
import path from "node:path";
import { afterAll, expect, test } from "vitest";
import { PACKAGE_ROOT } from "#cli/host/package-root.ts";
import { FAILURE, useGateway } from "#test/gateway/api/openai/fixture.ts";
import { installed } from "./install.ts";
import { makeHome } from "./programs.ts";

const t = useGateway();
const home = makeHome();
afterAll(() => home.remove());

async function acpx(...args: string[]) {
  const agent = `"${process.execPath}" "${path.join(PACKAGE_ROOT, "dist/cli/main.js")}" acp two`;
  const env = { ...home.env, SALLYPORT_URL: t.gateway.url, SALLYPORT_TOKEN: "ada-token" };
  const bin = await installed("acpx");
  return new Promise<{ failed: boolean; printed: string }>((resolve) =>
    execFile(bin, ["--agent", agent, ...args], { cwd: home.dir, env }, (error, stdout, stderr) =>
      resolve({ failed: error !== null, printed: stdout + stderr }),
    ).stdin!.end(),
  );
}

test("a prompt shows its tool calls and its reply", async () => {
  t.runner.onJob = async (attempt) => {
    await attempt.report([{ type: "tool_call", id: "1", status: "completed", title: "npm test" }]);
    return `${attempt.job.agent} got ${attempt.job.message}`;
  };
  expect(await acpx("exec", "hello")).toEqual({
    failed: false,
    printed: expect.stringMatching(/npm test[^]*two got hello/),
  });
});

test.each([
  ["--approve-all", true],
  ["--deny-all", false],
])("%s answers an approval", async (flag, allowed) => {
  t.runner.onJob = async (attempt) =>
    `allowed: ${(await attempt.ask({ id: "1", kind: "tool", subject: "ls" }))!.allowed}`;
  expect((await acpx(flag, "exec", "go")).printed).toContain(`allowed: ${allowed}`);
});

test("a failed run fails the command, with its reason", async () => {
  t.runner.onJob = () => FAILURE;
  expect(await acpx("exec", "go")).toEqual({ failed: true, printed: expect.stringContaining("exited with 3") });
});

test("a session goes on in a later process", async () => {
  await acpx("sessions", "ensure");
  for (const text of ["first", "second"]) {
    expect((await acpx("--ttl", "1", "prompt", text)).printed).toContain(text);
    await expect.poll(async () => (await acpx("status")).printed).toMatch(/status: (?:idle|dead)/);
  }
  await acpx("sessions", "close");
  const [first, second] = t.runner.jobs;
  expect(second!.session!.key).toBe(first!.session!.key);
});

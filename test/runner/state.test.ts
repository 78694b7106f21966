import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { SallyportError } from "#protocol/errors.ts";
import { callRunner } from "#runner/control.ts";
import { openState } from "#runner/state.ts";

const root = mkdtempSync(path.join(tmpdir(), "sallyport-state-"));
afterAll(() => rmSync(root, { recursive: true }));

async function open(dir: string) {
  const state = await openState(dir);
  onTestFinished(() => state.control.close());
  return state;
}

/** Leaves the folder as a runner that is killed does. */
async function crashIn(dir: string) {
  const script = `await (await import(process.argv[1])).openState(process.argv[2]); process.kill(process.pid, "SIGKILL")`;
  const args = ["--input-type=module", "-e", script, path.resolve(import.meta.dirname, "../../runner/state.ts"), dir];
  expect(await once(spawn(process.execPath, args, { env: {} }), "exit")).toEqual([null, "SIGKILL"]);
}

describe.each([
  ["a short path", "s"],
  ["a path too long for a socket", "é ".repeat(70)],
])("a state folder with %s", (_, name) => {
  const newFolder = () => path.join(mkdtempSync(path.join(root, "t")), name);

  test("is refused to a second runner before anything is cleared, and is free once the first has closed", async () => {
    const dir = newFolder();
    const first = await open(dir);
    mkdirSync(first.spoolDir);
    writeFileSync(path.join(first.spoolDir, "upload"), "kept");
    await expect(openState(dir)).rejects.toMatchObject({ code: "conflict", message: `A runner is using ${dir}.` });
    expect(readFileSync(path.join(first.spoolDir, "upload"), "utf8")).toBe("kept");
    await first.control.close();
    expect(readdirSync(dir).sort()).toEqual(["runner-id", "spool"]);
    expect((await open(dir)).id).toBe(first.id);
  });

  test("goes to exactly one of many that start at once after a crash", async () => {
    const dir = newFolder();
    await crashIn(dir);
    expect(await callRunner(dir, "any", {}).catch((error) => error.code)).toBe("no_runner");
    const tries = await Promise.allSettled(Array.from({ length: 12 }, () => open(dir)));
    const refusals = tries.flatMap((it) => (it.status === "rejected" ? [it.reason.code] : []));
    expect(refusals).toEqual(Array.from({ length: 11 }, () => "conflict"));
  });

  test("lets its owner alone send requests to the runner", async () => {
    const dir = newFolder();
    await expect(callRunner(dir, "echo", {})).rejects.toMatchObject({ code: "no_runner" });
    mkdirSync(dir, { mode: 0o755 });
    const { control } = await open(dir);
    control.serve("echo", (body) => ({ got: body }));
    control.serve("quiet", () => undefined);
    control.serve("refuse", () => Promise.reject(new SallyportError("unknown_agent", "No such agent.", "Name one.")));
    expect(statSync(path.join(dir, "control")).mode & 0o777).toBe(0o700);
    expect(await callRunner(dir, "echo", { agent: "é" })).toEqual({ got: { agent: "é" } });
    expect(await callRunner(dir, "quiet", {})).toBeNull();
    await expect(callRunner(dir, "refuse", {})).rejects.toMatchObject({ code: "unknown_agent", hint: "Name one." });
    await expect(callRunner(dir, "other", {})).rejects.toMatchObject({ code: "not_found" });
    await expect(callRunner(dir, "echo", "x".repeat(2 ** 21))).rejects.toMatchObject({ code: "too_large" });
  });

  test("tells a handler that its caller has gone", async () => {
    const dir = newFolder();
    const [caller, gone] = [new AbortController(), Promise.withResolvers()];
    (await open(dir)).control.serve("wait", async (_body, signal) => {
      caller.abort();
      await once(signal, "abort");
      gone.resolve(signal.aborted);
    });
    await expect(callRunner(dir, "wait", {}, caller.signal)).rejects.toThrow("aborted");
    expect(await gone.promise).toBe(true);
  });
});

import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { containersOf } from "#test/support/runner.ts";
import { configOf, type Harness, shell, startHarness } from "./harness.ts";

const MIB = 1024 * 1024;

/** Freezes the shim and speaks in its place, sending one frame until the container is removed. */
const forever = (frame: string) => `kill -STOP $PPID; printf '${frame}' > /tmp/0
  for n in 1 2 3 4 5 6 7 8 9 10 11 12; do cat /tmp/0 /tmp/0 > /tmp/1; mv /tmp/1 /tmp/0; done
  while cat /tmp/0; do :; done > /proc/$PPID/fd/1\n`;

let it: Harness;
let bystander: ReturnType<Harness["gateway"]["offer"]>;

setFlagsFromString("--expose-gc");
function memoryHeld() {
  runInNewContext("gc")();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

beforeAll(async () => {
  const limits = { memory_mb: 128, cpus: 0.5, pids: 64, disk_mb: 4 };
  it = await startHarness(
    configOf([shell("brief", { limits, timeout_ms: 2500 }), shell("patient", { timeout_ms: 600_000 })]),
  );
  bystander = it.gateway.offer("patient", { message: "echo waiting; sleep 600" });
  await vi.waitUntil(() => bystander.said("text"), 60_000);
});
afterAll(() => it.stop());

test.each([
  ["random bytes in the shim's place", "patient", "cat /dev/urandom > /proc/$PPID/fd/1", /sandbox_error/],
  ["an endless shim stderr", "patient", "yes > /proc/$PPID/fd/2", /sandbox_error/],
  ["a killed shim", "patient", "kill -9 $PPID; sleep 600", /sandbox_error/],
  ["endless new streams", "patient", forever(String.raw`\1\0\0\1\0\0\0\0\1x`), /sandbox_error/],
  ["endless frames of no known type", "patient", forever(String.raw`\177\0\0\0\1\0\0\0\1x`), /sandbox_error/],
  ["endless credit", "patient", forever(String.raw`\5\0\0\0\1\0\0\0\4\0\4\0\0`), /sandbox_error/],
  ["endless data for a finished stream", "patient", forever(String.raw`\3\0\0\0\1\0\0\0\1x`), /sandbox_error/],
  ["a fork bomb", "brief", "bash -c 'f() { f | f & }; f; while :; do :; done'", /timeout|out_of_memory|exit_nonzero/],
  ["full scratch space", "patient", "cat /dev/zero > /tmp/a", /out_of_memory/],
  ["one full folder", "brief", "cat /dev/zero > /workspace/a", /exit_nonzero/],
  ["an output flood", "patient", "yes & yes >&2", /too_large/],
])("%s ends that run alone, within bounded memory", async (_, agent, message, code) => {
  const before = memoryHeld();
  let peak = before;
  const sampler = setInterval(() => (peak = Math.max(peak, memoryHeld())), 400);
  const run = await it.gateway.run(agent, { message, limits: { transcript_bytes: MIB } });
  clearInterval(sampler);
  expect(run.error?.code).toMatch(code);
  expect(peak - before).toBeLessThan(64 * MIB);
  expect(containersOf(it.runner.id)).toHaveLength(1);
});

test("the run beside them, and the next, are unharmed", async () => {
  expect((await it.gateway.run("patient", { message: "echo well" })).text).toBe("well");
  bystander.direct({ next: "cancel" });
  expect((await bystander.ended).error?.code).toBe("cancelled");
});

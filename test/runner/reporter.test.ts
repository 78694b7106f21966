import { expect, onTestFinished, test, vi } from "vitest";
import { Reporter } from "#runner/link/reporter.ts";

test.each([
  [1, 100],
  [6, 120],
  [100, 160],
])("with %i runs on its runner, a run's events are gathered for %i ms", async (runs, ms) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const send = vi.fn(async () => ({ next: "continue" as const, answers: [] }));
  const reporter = new Reporter({ send, activeRuns: () => runs, onDirectives() {}, onFailure() {} });
  reporter.add({ type: "log", text: "a" });
  await vi.advanceTimersByTimeAsync(ms - 1);
  reporter.add({ type: "log", text: "b" });
  await vi.advanceTimersByTimeAsync(1);
  expect(send.mock.calls).toEqual([[{ seq: 0, events: [{ type: "log", text: "ab" }] }]]);
});

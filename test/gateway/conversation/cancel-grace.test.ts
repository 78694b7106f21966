import { expect, test } from "vitest";
import { cancelAsked, cancelHeard } from "#gateway/conversation/runs/step.ts";
import type { StartedRun } from "#gateway/model/run.ts";

const running = (fields: Partial<StartedRun>) =>
  ({ phase: "started", turn: { agent: {} }, attempt: { reported: 0 }, deadline: 600_000, ...fields }) as StartedRun;

test("a runner's 30 s to save count from when it hears of the cancel, once", () => {
  const asked = cancelAsked(running({}), "ada", 1000)!;
  expect(asked.deadline).toBe(31_000);
  const heard = cancelHeard(asked, 21_000)!;
  expect(heard.deadline).toBe(51_000);
  expect(cancelHeard(heard, 40_000)).toBeUndefined();
});

test("a run that has waited for a person until past its deadline has them too", () => {
  expect(cancelAsked(running({ waiting: { since: 1000, approvals: [] } }), "ada", 800_000)?.deadline).toBe(830_000);
});

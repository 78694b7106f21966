import { expect, test } from "vitest";
import type { RunRecord } from "#gateway/conversation/runs/record.ts";
import { cancelAsked, cancelHeard } from "#gateway/conversation/runs/transitions.ts";

const running = (fields: Partial<RunRecord>) =>
  ({ phase: "started", agent: {}, attempt: { reported: 0 }, deadline: 600_000, ...fields }) as RunRecord;

test("a runner's 30 s to save count from when it hears of the cancel, once", () => {
  const asked = cancelAsked(running({}), "ada", 1000)!;
  expect(asked.deadline).toBe(31_000);
  const heard = cancelHeard(asked, 21_000)!;
  expect(heard.deadline).toBe(51_000);
  expect(cancelHeard(heard, 40_000)).toBeUndefined();
});

test("a run that has waited for a person until past its deadline has them too", () => {
  expect(cancelAsked(running({ waitingSince: 1000 }), "ada", 800_000)?.deadline).toBe(830_000);
});

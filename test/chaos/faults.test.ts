import { expect, test } from "vitest";
import { tallyFaults } from "./faults.ts";

const failed = { agent: "live", runner: "a", startedAt: 10_000, endedAt: 20_000, error: "runner_lost" };
const strike = (kind: string, from: number, runner?: string) => ({ kind, from, to: from + 100, runner });

test.each([
  ["its runner is killed", strike("runner killed", 15_000, "a"), 1, true],
  ["its container is killed", strike("containers killed", 15_000, "a"), 1, true],
  ["it is given a container that has just died", strike("containers killed", 9500, "a"), 0, true],
  ["another runner is killed", strike("runner killed", 15_000, "b"), 0, false],
  ["its runner was killed long before", strike("runner killed", 1000, "a"), 0, false],
  ["its runner is killed afterwards", strike("runner killed", 21_000, "a"), 0, false],
  ["its link is cut", strike("link cut", 15_000, "a"), 1, false],
  ["the gateway is killed", strike("gateway killed", 15_000), 1, false],
  ["the platform's fault hits no message", { ...strike("platform 500", 15_000), hitMessage: false }, 0, false],
])("a run fails, and %s", (_, fault, metARun, isExplained) => {
  const { faults, unexplainedFailures } = tallyFaults([fault], [failed]);
  expect(faults).toEqual({ [fault.kind]: { struck: 1, metARun } });
  expect(unexplainedFailures).toEqual(isExplained ? [] : [failed]);
});

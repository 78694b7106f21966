import { expect, test } from "vitest";
import { runStorm } from "./storm.ts";
import { sumOf } from "./tally.ts";

test(
  "while gateway, runners, links and platform fail, nothing is lost, doubled or left over",
  { timeout: 400_000 },
  async () => {
    const conversations = 6;
    const result = await runStorm({ seed: 1, messages: 24, conversations });
    expect(result).toMatchObject({ lost: 0, doubleRuns: 0, doubleReplies: 0, outOfOrder: 0, leftovers: 0 });
    expect(result).toMatchObject({ wrongSessions: 0, garbledStreams: 0, refusedByPlatform: [] });
    expect(result.answered).toBeGreaterThan(0);

    const { struck, metARun } = sumOf(Object.values(result.faults));
    expect(struck).toBe(10);
    expect(metARun).toBeGreaterThan(struck / 2);

    // Only a killed runner or container may fail a run, and only one that it had. The gateway is killed once, which
    // can cut off one answer in each chat.
    expect(result.unexplainedFailures).toEqual([]);
    expect(result.answersNeverShown).toBeLessThanOrEqual(conversations);
    expect(result.answered).toBeGreaterThanOrEqual(result.messages - result.runsMetByKills - result.answersNeverShown);
  },
);

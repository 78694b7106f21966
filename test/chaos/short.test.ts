import { expect, test } from "vitest";
import { runStorm } from "./storm.ts";

test(
  "while gateway, runners, links and platform fail, nothing is lost, doubled or left over",
  { timeout: 400_000 },
  async () => {
    const result = await runStorm({ seed: 1, messages: 24, conversations: 6 });
    expect(result).toMatchObject({ lost: 0, doubleRuns: 0, doubleReplies: 0, outOfOrder: 0, leftovers: 0 });
    expect(result.answered).toBeGreaterThan(0);
  },
);

import { expect, test } from "vitest";
import { isSessionWhole, tallyChat, taskName } from "./tally.ts";

const answer = (turn: number, chat = "-1") => `answer ${taskName(chat, turn)}`;
const succeeded = (turn: number, state = "sent") => ({ to: "", state, text: answer(turn), error: undefined });
const failed = (state = "sent") => ({ to: "", state, text: "", error: "runner_lost" });
const both = [succeeded(0), succeeded(1)];
const NOTICE = "The runner was lost.";

test.each([
  ["all is well", both, [answer(0), answer(1)], {}],
  ["an unknown delivery never shows", [succeeded(0, "unknown"), failed()], [NOTICE], {}],
  ["a message has no run", [succeeded(0)], [answer(0)], { lost: 1 }],
  ["deliveries are given up", [succeeded(0, "failed"), succeeded(1, "pending")], [], { lost: 2 }],
  ["a loss lies beside an unknown delivery", [succeeded(0), succeeded(1, "unknown")], [answer(1)], { lost: 1 }],
  ["a failure is not told", [succeeded(0), failed()], [answer(0)], { lost: 1 }],
  ["an answer shows twice", both, [answer(0), answer(0), answer(1)], { doubleReplies: 1 }],
  ["a notice shows twice", [failed(), succeeded(1, "unknown")], [NOTICE, NOTICE], { doubleReplies: 1 }],
  ["a failed run answers too", [failed(), succeeded(1)], [answer(0), NOTICE, answer(1)], { doubleReplies: 1 }],
  ["another chat's answers come", both, [answer(0, "-2"), answer(1, "-2")], { lost: 2, doubleReplies: 2 }],
  ["answers swap places", both, [answer(1), answer(0)], { outOfOrder: 1 }],
])("the tally, when %s", (_, claims, replies, broken) => {
  const counts = tallyChat({ id: "-1", messages: 2, claims, replies, started: [] });
  expect(counts).toMatchObject({ lost: 0, doubleRuns: 0, doubleReplies: 0, outOfOrder: 0, ...broken });
});

test("a request for approval that shows twice is a double reply", () => {
  const chat = { id: "-1", messages: 2, claims: both, replies: [answer(0), answer(1)], started: [] };
  expect(tallyChat({ ...chat, questions: ["May I?", "May I?"] }).doubleReplies).toBe(1);
});

test.each([
  ["the turns that succeeded", [0, 2], true],
  ["too few turns", [0], false],
  ["a failed turn too", [0, 1, 2], false],
  ["a turn twice", [0, 2, 2], false],
  ["its turns in another order", [2, 0], false],
  ["nothing that can be read", undefined, false],
])("a session that holds %s", (_, turns, isWhole) => {
  const held = turns?.map((turn) => taskName("-1", turn));
  expect(isSessionWhole("-1", [succeeded(2), failed(), succeeded(0, "unknown")], held)).toBe(isWhole);
});

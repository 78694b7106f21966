import * as fc from "fast-check";
import { expect, test } from "vitest";
import { LiveReply } from "#gateway/api/live-reply.ts";
import type { Capability } from "#protocol/config/kinds.ts";
import type { RunEvent } from "#protocol/events.ts";

function play(events: RunEvent[], reply: string, capabilities: Capability[] = [], retry: "never" | "safe" = "never") {
  const live = new LiveReply({ kind: "any", capabilities, retry }, { reply_bytes: 300 });
  const pieces = events.flatMap((event) => live.take(event) ?? []);
  const all = (kind: string) => pieces.flatMap((piece) => (piece.kind === kind ? piece.text : [])).join("");
  return { reply: all("reply") + live.rest(reply), progress: all("progress") };
}

const text = (value: string): RunEvent => ({ type: "text", text: value });

test("however stdout is cut into events, the pieces add up to the trimmed reply", async () => {
  const piece = fc.string({ unit: fc.constantFrom(" ", "\n", "a", "é", "🌍") });
  await fc.assert(
    fc.property(fc.array(piece, { maxLength: 20 }), (pieces) => {
      const whole = pieces.join("").trim();
      const reply = whole.length > 44 ? `${whole.slice(0, 44)} [cut]` : whole;
      expect(play(pieces.map(text), reply).reply).toBe(reply);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("what an agent says between its tools is progress", () => {
  const call: RunEvent = { type: "tool_call", id: "1", status: "running", title: "npm test" };
  expect(play([text("Let me look."), call, text("Fixed.")], "Fixed.", ["structured_events"])).toEqual({
    reply: "Fixed.",
    progress: "Let me look.\n\n`npm test`\n\n",
  });
});

test("a repeated attempt is not heard twice", () => {
  expect(play([text("a"), text("ab")], "ab", [], "safe").reply).toBe("ab");
});

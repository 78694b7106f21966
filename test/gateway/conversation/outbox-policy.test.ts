import { expect, test } from "vitest";
import { judge } from "#gateway/conversation/outbox/deliver.ts";

test.each([
  [250, 250],
  [undefined, 4000],
  [0, 4000],
  [-1000, 4000],
])("a third try that is asked to wait %s ms waits %s ms", (afterMs, notBefore) => {
  const verdict = judge({ tries: 2, giveUpAt: 60_000 }, { kind: "retry", reason: "busy", afterMs }, false, 0);
  expect(verdict).toEqual({ state: "pending", notBefore });
});

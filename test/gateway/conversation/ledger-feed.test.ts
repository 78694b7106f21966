import { expect, test } from "vitest";
import { conversation } from "./runs.ts";

test.each([
  ["short", 1, 200],
  ["long", 32_000, 31],
])("the ledger is fed %s runs in calls of a bounded size, and gets each once", async (_, chars, most) => {
  const { ask, feed } = conversation();
  const asked = [];
  for (let runs = 0; runs < 210; runs++) asked.push(await ask("x".repeat(chars)));
  const calls = [];
  for (let call = 0; call < 8; call++) calls.push((await feed()).map(({ id }) => id));
  expect(Math.max(...calls.map(({ length }) => length))).toBe(most);
  expect(calls.flat().toSorted()).toEqual(asked.toSorted());
});

import { expect, test } from "vitest";
import { conversation } from "./runs.ts";

test.each([
  ["short", 1, [200, 10, 0]],
  ["long", 32_000, [32, 32, 32]],
])("the ledger is fed %s runs in calls of a bounded size, and gets each once", async (_, chars, sizes) => {
  const { ask, feed } = conversation();
  const asked = [];
  for (let runs = 0; runs < 210; runs++) asked.push(await ask("x".repeat(chars)));
  const calls = [];
  for (let call = 0; call < 8; call++) calls.push((await feed()).map(({ id }) => id));
  expect(calls.slice(0, 3).map(({ length }) => length)).toEqual(sizes);
  expect(calls.flat().toSorted()).toEqual(asked.toSorted());
});

import { expect, test } from "vitest";
import { describeContract } from "#test/runner/adapters/contract.ts";
import { PROGRAMS } from "#test/runner/adapters/programs.ts";
import { useStage } from "#test/runner/adapters/stage.ts";
import { fail, say } from "#test/support/model.ts";

const stage = useStage(PROGRAMS.kimi, { thinker: { thinking: true } });
describeContract(PROGRAMS.kimi, stage);

test.for([
  ["thinker", "enabled"],
  ["reader", "disabled"],
] as const)("%s asks its model for thinking to be %s", async ([agent, type]) => {
  const message = say(`Thinking is ${type}.`);
  const done = await stage.run(agent, message);
  const { body } = stage.model.calls.find((each) => each.body.includes(message))!;
  expect(JSON.parse(body).thinking).toMatchObject({ type });
  expect([done.text, done.said("thinking")]).toEqual([`Thinking is ${type}.`, "Thinking it over."]);
});

test("a rate limit is named, and worth a retry, though Kimi does not say why it failed", async () => {
  expect((await stage.run("reader", fail(429))).events.at(-1)).toMatchObject({
    type: "error",
    message: expect.stringContaining("HTTP 429"),
    retryable: true,
  });
});

import { expect, test } from "vitest";
import { describeContract } from "#test/runner/adapters/contract.ts";
import { PROGRAMS } from "#test/runner/adapters/programs.ts";
import { useStage } from "#test/runner/adapters/stage.ts";
import { say } from "#test/support/model.ts";

const stage = useStage(PROGRAMS.acpx);
describeContract(PROGRAMS.acpx, stage);

test("a message that is a JSON array stays text", async () => {
  const { error, text } = await stage.run("reader", JSON.stringify([say("As text.")]));
  expect([error, text]).toEqual([undefined, "As text."]);
});

import { afterAll, beforeAll, expect, test } from "vitest";
import { type Stack, startStack } from "#test/support/stack.ts";

let stack: Stack;

beforeAll(async () => {
  stack = await startStack({
    config: `
      [[agents]]
      id = "sh"
      kind = "artifact-cli"
      command = "sh"`,
  });
});
afterAll(() => stack.stop());

test("a run goes through the gateway and a container, with files both ways", async () => {
  const files = [{ name: "in.txt", data_base64: btoa("hello") }];
  const message = "tr a-z A-Z < /inputs/in.txt | tee /artifacts/out.txt";
  const run = await stack.client.createRun({ agent: "sh", message, files, wait: true });
  expect(run).toMatchObject({
    status: "succeeded",
    text: "HELLO",
    artifacts: [{ name: "out.txt", type: "text/plain" }],
  });
  expect(await (await fetch(run.artifacts[0].url)).text()).toBe("HELLO");
});

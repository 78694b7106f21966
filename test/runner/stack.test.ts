import { setTimeout as sleep } from "node:timers/promises";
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

test("a run carries on through a gateway restart, and is told once", async () => {
  const message = "echo 1; sleep 1; echo 2; sleep 1; echo 3 | tee /artifacts/late.txt";
  const { id } = await stack.client.createRun({ agent: "sh", message });
  for await (const event of stack.client.events(id)) if (event.type === "text") break;
  await stack.gateway.kill();
  await sleep(2500);
  await stack.gateway.restart();
  const events = await Array.fromAsync(stack.client.events(id));
  expect(events.map((event) => (event.type === "text" ? event.text : "")).join("")).toBe("1\n2\n3");
  expect(events.slice(-2)).toMatchObject([{ artifact: { name: "late.txt" } }, { type: "result", text: "1\n2\n3" }]);
});

test("a cancel stops the agent", async () => {
  const { id } = await stack.client.createRun({ agent: "sh", message: "echo begun; sleep 600" });
  for await (const event of stack.client.events(id)) if (event.type === "text") await stack.client.cancelRun(id);
  expect((await stack.client.getRun(id)).status).toBe("cancelled");
  await expect.poll(() => stack.client.listRunners()).toMatchObject([{ id: stack.runner.id, active: 0, warm: 1 }]);
});

test("a runner with the wrong token stops and says so", async () => {
  await expect(stack.addRunner({ token: "wrong" })).rejects.toThrow("refused the runner's token");
});

import { afterAll, beforeAll, expect, test } from "vitest";
import { SallyportClient, SallyportError, UnreachableError } from "#client/index.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";

let gateway: TestGateway;
let runner: FakeRunner;

beforeAll(async () => {
  gateway = await startGateway({ config: 'agents = [{ id = "cat", kind = "cli", command = "cat" }]' });
  runner = await FakeRunner.start(gateway, { onJob: () => undefined });
});
afterAll(async () => {
  runner.stop();
  await gateway.stop();
});

test("events come once each and in order, across a crash of the gateway", async () => {
  const { id } = await gateway.client.createRun({ agent: "cat", message: "hi" });
  const attempt = await runner.attemptFor(id);
  await attempt.report([{ type: "text", text: "before" }]);
  const seen = [];
  for await (const event of gateway.client.events(id)) {
    seen.push(event);
    if (event.type !== "text" || event.text !== "before") continue;
    await gateway.restart();
    await attempt.report([{ type: "text", text: "after" }]);
    await attempt.finish({ text: "done" });
  }
  expect(seen.map(({ seq }) => seq)).toEqual(seen.map((_, index) => index + 1));
  expect(seen.flatMap((event) => ("text" in event ? event.text : []))).toEqual(["before", "after", "done"]);

  const after = seen.at(-1)!.seq;
  expect(await Array.fromAsync(gateway.client.events(id, { after }))).toEqual([]);
});

test("a refusal has its code, and silence is another kind of error", async () => {
  const refusal = await gateway.client.createRun({ agent: "dog", message: "hi" }).catch((error: unknown) => error);
  expect(refusal).toBeInstanceOf(SallyportError);
  expect(refusal).toMatchObject({ code: "unknown_agent", status: 404 });

  await gateway.kill();
  await expect(new SallyportClient({ url: gateway.url, token: "x" }).listRuns()).rejects.toThrow(UnreachableError);
});

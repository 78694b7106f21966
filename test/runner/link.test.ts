import { Agent } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { CLOSE_WRONG_PROTOCOL, RUNNER_PROTOCOL_VERSION } from "#protocol/link.ts";
import { Link } from "#runner/link/link.ts";
import { startFakeGateway } from "#test/support/fake-gateway.ts";
import { testLogger } from "#test/support/runner.ts";

async function connect(token?: string) {
  const gateway = await startFakeGateway();
  const refused = Promise.withResolvers<Error>();
  const { logs, logger } = testLogger();
  const hello = { protocol: RUNNER_PROTOCOL_VERSION, runner_id: "r", version: "0", active: [], agents: [] };
  const link = new Link({
    url: gateway.url,
    token: token ?? gateway.token,
    agent: new Agent(),
    logger,
    pool: () => "default",
    hello: () => ({ type: "hello", state: "online", concurrency: 1, ...hello }),
    onMessage: () => {},
    onRefused: refused.resolve,
    timing: { pingEveryMs: 20, silentAfterMs: 500 },
  });
  link.connect();
  onTestFinished(() => link.close().then(() => gateway.stop()));
  return { gateway, logs, refused: refused.promise };
}

test("a link that goes silent is dropped and made again", async () => {
  const { gateway, logs } = await connect();
  gateway.faults.silent = true;
  await expect.poll(() => gateway.received.length).toBeGreaterThan(1);
  expect(logs.join()).toContain("it went silent");
});

test("a wrong token is final", async () => {
  const { refused } = await connect("wrong");
  expect(await refused).toMatchObject({
    code: "unauthorized",
    hint: expect.stringContaining("SALLYPORT_RUNNER_TOKEN"),
  });
});

test("a wrong protocol is final, with the gateway's words", async () => {
  const { gateway, refused } = await connect();
  await expect.poll(() => gateway.received.length).toBeGreaterThan(0);
  gateway.closeLink(CLOSE_WRONG_PROTOCOL, "Upgrade the runner.");
  expect((await refused).message).toContain("Upgrade the runner.");
});

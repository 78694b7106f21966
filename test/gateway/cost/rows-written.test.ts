/** Cloudflare bills rows written, and the free plan's 100,000 a day are what it runs out of first. */
import { expect, onTestFinished, test } from "vitest";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { type Cost, startCountingGateway } from "./counting.ts";

const PAST_THE_WATCHDOG_MS = 3500;

/**
 * What a run writes if it is over before the ledger is first told of it. On a busy machine some are not, and write
 * more, so the cheapest of several stands for a short run. `npm run test:all -- scale` prints averages.
 */
test.each([
  ["with no session", undefined, 35],
  ["in a session", "notes", 37],
])("a short run %s keeps to its budget of rows, alarms included", async (_, session, budget) => {
  const { client, costOf, gateway } = await startCountingGateway();
  const runner = await FakeRunner.start(gateway, { onJob: () => "done" });
  onTestFinished(() => runner.stop());
  const run = async () => expect((await client.createRun({ message: "x", session, wait: true })).text).toBe("done");
  const written = ({ Conversation, Pool, Ledger }: Cost) => Conversation.written + Pool.written + Ledger.written;
  await run();
  let least = Infinity;
  for (let tries = 0; tries < 20 && least > budget; tries++)
    least = written(await costOf(1, run, PAST_THE_WATCHDOG_MS));
  expect(least).toBeLessThanOrEqual(budget);
  expect(least, "all three objects were counted").toBeGreaterThan(25);
});

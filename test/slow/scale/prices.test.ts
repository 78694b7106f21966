/** Prints the counts behind "What it costs" in docs/deployment.md: runs that come one at a time, and are then deleted. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { startCountingGateway } from "#test/gateway/cost/counting.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";

const RUNS = 5;
const RETENTION_MS = 20_000;
/** Long enough for each run's own alarm to ring. */
const GAP_MS = 3500;

async function count(from: "API" | "Telegram", reports: number) {
  const telegram = await new FakeTelegram().start();
  onTestFinished(() => telegram.stop());
  const config = `
    limits = { run_retention_ms = ${RETENTION_MS} }
    agents = [{ id = "one", kind = "cli", command = "cat" }]
    identities = [{ id = "ada", aliases = [{ channel = "telegram", id = 1 }] }]
    routing = [{ default_agent = "one" }]
    ${telegram.config()}`;
  const { client, costOf, gateway } = await startCountingGateway(config, telegram.env);
  telegram.gatewayUrl = gateway.url;
  let answered = 0;
  const runner = await FakeRunner.start(gateway, {
    async onJob(attempt) {
      for (let sent = 0; sent < reports; sent++)
        await Promise.all([attempt.report([{ type: "text", text: "word " }]), sleep(100)]);
      return `answer ${++answered}`;
    },
  });
  onTestFinished(() => runner.stop());
  async function run(index: number) {
    if (from === "API") await client.createRun({ message: "x", wait: true });
    else await telegram.say({ from: 1, text: "x" });
    await expect.poll(() => answered).toBe(index + 2);
    await sleep(GAP_MS);
  }
  await run(-1);
  const { Conversation, Pool, Ledger } = await costOf(RUNS, run, RETENTION_MS + 2000);
  expect((await client.listRuns()).runs).toEqual([]);
  const sum = (...kinds: (keyof typeof Pool)[]) =>
    Math.round([Conversation, Pool, Ledger].flatMap((work) => kinds.map((kind) => work[kind])).reduce((a, b) => a + b));
  return { from, reports, requests: sum("calls", "messages", "alarms"), written: sum("written"), read: sum("read") };
}

test("a report costs under four rows, with its share of the progress message", { timeout: 600_000 }, async () => {
  const costs = await Promise.all([count("API", 0), count("Telegram", 0), count("Telegram", 100)]);
  console.table(costs);
  const [, short, streamed] = costs;
  expect(streamed.written - short.written).toBeLessThan(4 * 100);
});

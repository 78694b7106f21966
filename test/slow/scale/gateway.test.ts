/** What a run costs must not depend on how much else the gateway holds. Work is asserted, and times only printed. */
import { EventEmitter, once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { FakeRunner, type FakeAttempt } from "#test/support/fake-runner.ts";
import { printCosts, repeat, startCountingGateway, type Cost } from "#test/gateway/cost/counting.ts";

const RUNNERS = 200;
const SAMPLE = 200;

/** The slack is for alarms and batches, which fall differently each time. Any walk over the backlog is far past it. */
function expectNoDearer(large: Cost, small: Cost) {
  for (const object of ["Conversation", "Pool", "Ledger"] as const) {
    const requests = ({ [object]: { calls, messages, alarms } }: Cost) => calls + messages + alarms;
    expect(requests(large), `${object} requests`).toBeLessThanOrEqual(requests(small) + 1);
    for (const what of ["read", "written"] as const) {
      expect(large[object][what], `${object} ${what}`).toBeLessThanOrEqual(small[object][what] * 1.25 + 5);
    }
  }
}

test("with 200 runners, a job costs no more behind 10,000 others than behind 100", { timeout: 1_800_000 }, async () => {
  const { client, costOf, gateway } = await startCountingGateway();
  const started = new EventEmitter();
  const held: FakeAttempt[] = [];
  const onJob = (attempt: FakeAttempt) => {
    held.push(attempt);
    started.emit("job");
    // It stays open, and reports nothing until it is finished.
    return new Promise<undefined>(() => {});
  };
  const runners: FakeRunner[] = [];
  onTestFinished(() => runners.forEach((runner) => runner.stop()));
  await repeat(RUNNERS, 8, async () => runners.push(await FakeRunner.start(gateway, { concurrency: 1, onJob })));
  const queue = (jobs: number) => repeat(jobs, 32, () => client.createRun({ message: "x" }));

  /** One job joins the queue, one ends, and the next starts, so the queue keeps its length. */
  async function turnOver() {
    await client.createRun({ message: "x" });
    await Promise.all([once(started, "job"), held.shift()!.finish({ text: "done" })]);
  }

  await queue(RUNNERS + 100);
  await expect.poll(() => held.length).toBe(RUNNERS);
  const short = await costOf(SAMPLE, turnOver);
  await queue(9900);
  const long = await costOf(SAMPLE, turnOver);
  printCosts("queued", { 100: short, 10_000: long });

  const metrics = await fetch(`${gateway.url}/api/metrics`, {
    headers: { authorization: `Bearer ${gateway.adminToken}` },
  });
  expect(await metrics.text()).toMatch(/queued\S* 10000$/m);
  expect(short.Pool.written).toBeGreaterThan(0);
  expectNoDearer(long, short);
  expect(long.Pool.read, "nor are all runners' jobs read").toBeLessThan(RUNNERS / 2);
});

test("a turn costs no more after 100,000 events than in a new conversation", { timeout: 1_800_000 }, async () => {
  const { client, costOf, gateway } = await startCountingGateway();
  const events = Array.from({ length: 100 }, (_, n) => ({ type: "log" as const, text: `line ${n}\n` }));
  const runner = await FakeRunner.start(gateway, { onJob: (attempt) => attempt.report(events).then(() => "done") });
  onTestFinished(() => runner.stop());
  async function turnIn(session: string) {
    expect((await client.createRun({ message: "x", session, wait: true })).text).toBe("done");
  }

  await repeat(1000, 4, () => turnIn("old"));
  runner.onJob = () => "done";
  await turnIn("new");
  const fresh = await costOf(50, () => turnIn("new"));
  const old = await costOf(50, () => turnIn("old"));
  const aside = await costOf(SAMPLE, () => client.createRun({ message: "x", wait: true }));
  printCosts("conversation", { new: fresh, "100,000 events": old, none: aside });
  expect(fresh.Conversation.read).toBeGreaterThan(0);
  expectNoDearer(old, fresh);
});

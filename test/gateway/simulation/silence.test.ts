/** The roll call, on a clock of the test's own. test/slow/outages shows the same in real time. */
import { expect, test } from "vitest";
import { startAttempt } from "#gateway/conversation/runs/attempts.ts";
import { eventsAfter, unfinishedRuns } from "#gateway/conversation/runs/store.ts";
import { heldJobs } from "#gateway/pool/queue.ts";
import { World } from "./world.ts";

/** One runner with one slot, which starts the first job and never ends it. */
async function busyWorld() {
  const world = new World();
  const runner = world.runners[0]!;
  runner.expect = () => undefined;
  runner.connect();
  await world.calm(10_000);
  world.say("1", "long");
  await world.calm(0);
  const { run_id, offer } = heldJobs(world.pool.db)[0]!;
  world.inConversation((store) => startAttempt(store, run_id, { runner_id: "r1", offer: offer!, timeout_ms: 600_000 }));
  const said = () => eventsAfter(world.conversation.db, run_id, 0).map((event) => "message" in event && event.message);
  return { world, runner, said };
}

const SILENT = expect.stringContaining("The runner is silent");

test("a run says that its runner is silent after 45 s, once, and then that it is back", async () => {
  const { world, runner, said } = await busyWorld();
  await world.calm(100_000);
  runner.fallSilent();
  await world.calm(45_000);
  expect(said()).toEqual([]);
  await world.calm(1000);
  expect(said()).toEqual([SILENT]);
  world.pool.crash();
  await world.calm(120_000);
  world.lastHeard.clear();
  await world.calm(15_000);
  expect(said()).toEqual([SILENT, "The runner is back."]);
  expect(unfinishedRuns(world.conversation.db)).toMatchObject([{ phase: "started", attempts: 1 }]);
});

test("a closed link is silence too, unless the runner is back within moments", async () => {
  const { world, runner, said } = await busyWorld();
  const member = world.members.get("r1")!;
  runner.disconnect(false);
  await world.calm(3000);
  world.members.set("r1", member);
  await world.calm(60_000);
  expect(said()).toEqual([]);
  runner.disconnect(false);
  await world.calm(5000);
  expect(said()).toEqual([SILENT]);
});

test.each(["leaves", "falls silent"])("a sender is told, once, if the last runner %s while they wait", async (how) => {
  const { world, runner } = await busyWorld();
  world.say("2", "!btw a queued");
  await world.calm(60_000);
  expect(world.shown).toEqual([]);
  if (how === "leaves") runner.disconnect(false);
  else runner.fallSilent();
  await world.calm(200_000);
  expect(world.shown).toMatchObject([{ text: expect.stringContaining("No runner is online") }]);
});

test("a short run leaves the pool nothing to wake for", async () => {
  const world = new World();
  world.runners[0]!.connect();
  await world.calm(10_000);
  world.say("1", "short");
  await world.calm(0);
  expect(world.shown).toMatchObject([{ text: "answer to short" }]);
  expect(world.pool.db.all("SELECT * FROM effects")).toEqual([]);
});

test("a long queue is told a few at a time that the last runner has left", async () => {
  const { world, runner } = await busyWorld();
  for (let n = 0; n < 90; n++) world.say(`q${n}`, "!btw a queued");
  await world.calm(60_000);
  runner.disconnect(false);
  for (let ms = 0; ms < 6000 && world.shown.length === 0; ms += 100) await world.calm(100, 100);
  expect(world.shown.length).toBeLessThan(10);
  await world.calm(2000);
  expect(world.shown).toHaveLength(90);
});

test("a pool that lost its commit after an offer had left still learns that the run's runner is silent", async () => {
  const world = new World();
  const runner = world.runners[0]!;
  const offers: { run_id: string; offer: string }[] = [];
  runner.expect = (message) => void offers.push(...(message.type === "offer" ? [message] : []));
  runner.connect();
  await world.calm(10_000);
  world.say("1", "long");
  await world.network.arrive(0, "delivered");
  world.conversation.crash();
  await world.network.arrive(0, "delivered");
  world.pool.db.run("DELETE FROM jobs; DELETE FROM effects");
  world.pool.crash();
  const [{ run_id, offer }] = offers as [(typeof offers)[number]];
  world.inConversation((store) => startAttempt(store, run_id, { runner_id: "r1", offer, timeout_ms: 600_000 }));
  await world.calm(60_000);
  expect(heldJobs(world.pool.db)).toMatchObject([{ run_id, offer, runner: "r1" }]);
  runner.fallSilent();
  await world.calm(60_000);
  expect(eventsAfter(world.conversation.db, run_id, 0)).toContainEqual(expect.objectContaining({ message: SILENT }));
  expect(unfinishedRuns(world.conversation.db)).toMatchObject([{ phase: "started", attempts: 1 }]);
});

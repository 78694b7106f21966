import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import type { OutboxMessage } from "#gateway/conversation/outbox/queue.ts";
import { eventsAfter, textOf } from "#gateway/conversation/runs/store.ts";
import { records } from "#gateway/durable/database.ts";
import type { EndedRun } from "#gateway/model/run.ts";
import { isLastEvent } from "#protocol/events.ts";
import { fuzzing } from "../../support/mutations.ts";
import type { Fate } from "./network.ts";
import { World } from "./world.ts";

const weighted = <Value>(weight: number, arbitrary: fc.Arbitrary<Value>) => ({ weight, arbitrary });
const fate = fc.oneof(
  weighted(6, fc.constant<Fate>("delivered")),
  weighted(3, fc.constantFrom<Fate>("request lost", "answer lost", "doubled")),
);
const runner = fc.nat(1);

const step = fc.oneof(
  weighted(60, fc.tuple(fc.constant("arrive" as const), fc.nat(20), fate)),
  weighted(10, fc.tuple(fc.constant("say" as const), fc.nat(7))),
  weighted(1, fc.tuple(fc.constant("stop" as const), fc.nat(3))),
  weighted(8, fc.tuple(fc.constant("wait" as const), fc.constantFrom(600, 3000, 3000, 31_000, 500_000))),
  weighted(4, fc.tuple(fc.constant("crash" as const), fc.constantFrom("conversation" as const, "pool" as const))),
  weighted(3, fc.tuple(fc.constant("disconnect" as const), runner, fc.boolean())),
  weighted(1, fc.tuple(fc.constant("silence" as const), runner)),
  weighted(4, fc.tuple(fc.constant("connect" as const), runner)),
  weighted(2, fc.tuple(fc.constant("refuse" as const), fc.boolean())),
);
type Step = typeof step extends fc.Arbitrary<infer Value> ? Value : never;

async function take(world: World, [kind, a, b]: Step) {
  if (kind === "arrive") await world.network.arrive(a, b);
  if (kind === "say") world.say(`m${a}`, `message ${a}`);
  if (kind === "stop") world.say(`s${a}`, "!stop");
  if (kind === "wait") world.passTime(a);
  if (kind === "crash") world[a].crash();
  if (kind === "disconnect") world.runners[a]!.disconnect(b);
  if (kind === "silence") world.runners[a]!.fallSilent();
  if (kind === "connect") world.runners[a]!.connect();
  if (kind === "refuse") world.platformRefuses = a;
  await setImmediate();
}

/** No more faults: only the objects' own alarms move things on. */
async function heal(world: World) {
  world.platformRefuses = false;
  for (const each of world.runners) if (!world.members.has(each.id) || world.lastHeard.has(each.id)) each.connect();
  for (let round = 0; round < 30; round++) {
    for (let calls = 0; world.network.inFlight.length > 0 && calls < 1000; calls++)
      await world.network.arrive(0, "delivered");
    await take(world, ["wait", 31_000]);
  }
}

function expectPromiseKept(world: World) {
  const { db } = world.conversation;
  const runs = records<EndedRun>(db, "SELECT record FROM runs ORDER BY position");
  const messages = runs.map(({ id }) => textOf(db, id, "message"));
  const undelivered = records<OutboxMessage>(db, "SELECT record FROM failed_deliveries");

  expect(messages, "no message is lost").toEqual(
    expect.arrayContaining([...world.acknowledged].filter((text) => text !== "!stop")),
  );
  expect(messages, "none is taken twice").toEqual([...new Set(messages)]);
  expect(world.executed, "none runs twice").toEqual([...new Set(world.executed)]);
  // A runner can get its job late, when its run has already been given up.
  const answered = messages.filter((_, index) => !runs[index]!.ending?.error);
  expect(
    world.executed.filter((text) => answered.includes(text)),
    "turns run in order",
  ).toEqual(answered);
  expect(new Set(world.shown.map(({ key }) => key)).size, "no reply is doubled").toBe(world.shown.length);
  for (const [index, run] of runs.entries()) {
    expect(eventsAfter(db, run.id, 0).filter(isLastEvent), "a run ends once").toHaveLength(1);
    if (undelivered.some(({ author }) => author.id === run.id)) continue;
    expect(run.deliveries, "an answer is sent, or recorded as not").toEqual(["sent"]);
    const answers = world.shown.filter(({ text }) => text === `answer to ${messages[index]}`);
    expect(answers).toHaveLength(run.ending?.error ? 0 : 1);
  }
  expect([db.all("SELECT * FROM outbox"), world.pool.db.all("SELECT * FROM jobs")], "nothing is left over").toEqual([
    [],
    [],
  ]);
  return runs.map(({ ending, deliveries }) => `${ending?.error?.code ?? "answered"} ${deliveries[0]}`);
}

test("under loss, duplication, reordering and crashes, every acknowledged message ends once", async () => {
  for (const level of ["info", "warn"] as const) vi.spyOn(console, level).mockImplementation(() => undefined);
  const endings = new Set<string>();
  const property = fc.asyncProperty(fc.array(step, { minLength: 30, maxLength: 300, size: "max" }), async (steps) => {
    const world = new World();
    for (const each of world.runners) each.connect();
    for (const next of steps) await take(world, next);
    await heal(world);
    for (const ending of expectPromiseKept(world)) endings.add(ending);
  });
  await fc.assert(property, fuzzing(150));
  expect([...endings], "the faults were harsh enough").toEqual(
    expect.arrayContaining(["answered sent", "answered unknown", "runner_lost sent", "cancelled sent"]),
  );
});

/** Nothing stays for ever, and no one message holds up its conversation. */
import { beforeEach, expect, test, vi } from "vitest";
import { World } from "./world.ts";

const DAY_MS = 86_400_000;

beforeEach(() => {
  for (const level of ["info", "warn", "error"] as const) vi.spyOn(console, level).mockImplementation(() => undefined);
});

function connectedWorld() {
  const world = new World();
  world.runners[0]!.connect();
  return world;
}

test("once every retention has passed, the conversation is erased, the pool is empty and no alarm is set", async () => {
  const world = connectedWorld();
  world.say("1", "answered");
  world.say("2", "!new second");
  await world.calm(0);
  world.platformRefuses = true;
  world.runners[0]!.disconnect(false);
  world.say("3", "never taken, and never told");
  await world.calm(2 * DAY_MS, 3_600_000);

  const filled = ({ db }: World["conversation" | "pool"]) =>
    db
      .all<{ name: string }>("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")
      .flatMap(({ name }) => (db.first(`SELECT 1 FROM ${name}`) ? name : []));
  const kept = ["dedupe", "effects", "event_batches", "failed_deliveries", "runs", "sessions", "choices"];
  expect(filled(world.conversation)).toEqual(expect.arrayContaining(kept));
  expect(world.erased).toBe(false);
  world.runners[0]!.connect();
  await world.calm(32 * DAY_MS, DAY_MS / 2);
  expect([world.erased, filled(world.conversation)]).toEqual([true, ["effects", "schema_version", "sqlite_sequence"]]);
  expect(filled(world.pool)).toEqual(["schema_version", "service"]);
  expect([world.conversation.alarm, world.pool.alarm]).toEqual([undefined, undefined]);
});

/** Each makes the database refuse, every time, one step of the message that says "poison". */
const POISONS = [
  ["taken in", "INSERT ON runs WHEN new.message = 'poison'", "could not be taken in"],
  ["prepared", "INSERT ON texts WHEN new.role = 'preamble'", "could not be prepared"],
  ["started", "UPDATE ON runs WHEN new.position = 1 AND new.record ->> 'phase' = 'started'", "no_runner"],
  ["finished", "UPDATE ON runs WHEN new.reply = 'answer to poison'", "runner_lost"],
];

test.each(POISONS)(
  "a message that can never be %s is explained, and the next is answered",
  async (step, when, words) => {
    const world = connectedWorld();
    world.conversation.db.run(`CREATE TRIGGER poison BEFORE ${when} BEGIN SELECT raise(ABORT, 'poisoned'); END`);
    world.say("1", "poison", step === "prepared" ? [{ ref: "a", name: "a.txt" }] : []);
    await (step === "prepared" ? world.calm(300_000) : world.calm(3_700_000, 100_000));
    world.say("2", "next");
    await world.calm(0);
    expect(world.acknowledged).toContain("poison");
    expect(world.shown.map(({ text }) => text)).toEqual([expect.stringContaining(words), "answer to next"]);
  },
);

test("a turn that is old after an outage is not given up at its next failure", async () => {
  const world = connectedWorld();
  const when = "INSERT ON texts WHEN new.role = 'preamble'";
  world.conversation.db.run(`CREATE TRIGGER passing BEFORE ${when} BEGIN SELECT raise(ABORT, 'not now'); END`);
  world.say("1", "hello", [{ ref: "a", name: "a.txt" }]);
  await world.calm(600_000, 600_000);
  world.conversation.db.run("DROP TRIGGER passing");
  world.runners[0]!.connect();
  await world.calm(10_000);
  expect(world.shown.at(-1)?.text).toMatch(/^answer to .*hello$/s);
});

test("an answer whose parts can never be stored is recorded as failed, and the next is sent", async () => {
  const world = connectedWorld();
  const when = "UPDATE ON outbox WHEN new.record LIKE '%answer to poison%'";
  world.conversation.db.run(`CREATE TRIGGER poison BEFORE ${when} BEGIN SELECT raise(ABORT, 'poisoned'); END`);
  world.say("1", "poison");
  world.say("2", "next");
  await world.calm(10_000);
  expect(world.shown).toMatchObject([{ text: "answer to next" }]);
  expect(world.conversation.db.all("SELECT markdown FROM failed_deliveries")).toEqual([
    { markdown: "answer to poison" },
  ]);
});

test("what people chose with commands is kept for the sessions' retention, and then erased", async () => {
  const world = connectedWorld();
  world.say("1", "!switch b");
  await world.calm(29 * DAY_MS, DAY_MS / 2);
  expect(world.erased).toBe(false);
  await world.calm(3 * DAY_MS, DAY_MS / 2);
  expect(world.erased).toBe(true);
});

test("a turn behind one that found no runner has its own wait, if it is for another agent", async () => {
  const world = new World();
  for (const [key, text] of ["!switch b", "first", "!default", "second"].entries()) world.say(String(key), text);
  await world.calm(3_700_000, 100_000);
  world.runners[0]!.connect();
  await world.calm(10_000);
  expect(world.shown.at(-1)?.text).toBe("answer to second");
});

test("a conversation that only keeps what people chose sleeps until that is forgotten", async () => {
  const world = connectedWorld();
  world.say("1", "!context clear");
  await world.calm(10 * DAY_MS, DAY_MS / 2);
  expect(world.conversation.alarm).toBeGreaterThan(world.network.time + 19 * DAY_MS);
  await world.calm(22 * DAY_MS, DAY_MS / 2);
  expect(world.erased).toBe(true);
});

import { setImmediate as settled } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { MixedBuilds } from "#gateway/durable/builds.ts";
import { EFFECTS_TABLE_V1, type EffectHandler } from "#gateway/durable/effects.ts";
import { migrate, schemaVersion } from "#gateway/durable/migrate.ts";
import { Store } from "#gateway/durable/store.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";

describe("migrations", () => {
  const FIRST = "CREATE TABLE notes (text TEXT); INSERT INTO notes VALUES ('kept')";
  const SECOND = "ALTER TABLE notes ADD COLUMN author TEXT DEFAULT 'nobody'";

  test("carry data forward, once each", () => {
    const db = memoryDatabase();
    for (const known of [[FIRST], [FIRST, SECOND], [FIRST, SECOND]]) migrate(db, known);
    expect(db.all("SELECT * FROM notes")).toEqual([{ text: "kept", author: "nobody" }]);
  });

  test("leave the old format whole if one fails", () => {
    const db = memoryDatabase();
    migrate(db, [FIRST]);
    expect(() => migrate(db, [FIRST, SECOND, "not sql"])).toThrow("syntax error");
    expect([schemaVersion(db), db.all("SELECT * FROM notes")]).toEqual([1, [{ text: "kept" }]]);
  });

  test("refuse newer state, and leave it as it is", () => {
    const db = memoryDatabase();
    migrate(db, [FIRST, SECOND]);
    expect(() => migrate(db, [FIRST])).toThrow("has format 2, and this release reads up to format 1");
    expect(schemaVersion(db)).toBe(2);
  });
});

describe("effects", () => {
  function world(handler: EffectHandler) {
    const db = memoryDatabase();
    const clock = {
      time: 0,
      alarm: undefined as number | undefined,
      now: () => clock.time,
      setAlarm: (at: number) => (clock.alarm = at),
    };
    const boot = () => new Store(db, clock, [EFFECTS_TABLE_V1], { work: handler });
    const state = { store: boot() };
    return {
      clock,
      state,
      record: () => state.store.transact(() => state.store.effects.record("work", "a:b")),
      recordBy: (at: number) => state.store.transact(() => state.store.effects.recordBy("work", "a:b", at)),
      changes: () => db.first<{ n: number }>("SELECT total_changes() AS n")!.n,
      runUnrecorded: (afterMs?: number) => state.store.open().effects.runUnrecorded("work", "a:b", afterMs),
      rows: () => db.all("SELECT due_at FROM effects"),
      crash: () => (state.store = boot()),
      ring: async () => {
        [clock.time, clock.alarm] = [clock.alarm!, undefined];
        state.store.onAlarm();
        await settled();
      },
    };
  }

  test("one that fails is retried with growing waits until it is done, and then the object rests", async () => {
    vi.spyOn(console, "warn").mockImplementation(() => undefined);
    const times: number[] = [];
    const { clock, record, ring } = world(() => {
      if (times.push(clock.time) < 5) throw new Error("not yet");
    });
    record();
    await settled();
    for (let rings = 0; clock.alarm !== undefined && rings < 50; rings++) await ring();
    expect(times).toEqual([0, 1000, 3000, 7000, 15_000]);
    expect(clock.alarm).toBeUndefined();
  });

  test.for(["awake", "evicted"])(
    "an object that is %s never sets its alarm for the time that has just rung",
    async (how) => {
      const ran = vi.fn().mockReturnValueOnce(5000);
      const { clock, record, ring, crash } = world(ran);
      record();
      await settled();
      await ring();
      expect(clock.alarm).toBe(5000);
      if (how === "evicted") crash();
      // Cloudflare's clock may stand just before the time of the alarm that it rings.
      clock.alarm = 4999;
      await ring();
      expect(clock.alarm).toBeGreaterThan(5000);
      await ring();
      expect(ran).toHaveBeenCalledTimes(2);
    },
  );

  test("an alarm that never rang does not keep later ones from being set", async () => {
    const { clock, record } = world(() => clock.time + 1000);
    record();
    await settled();
    [clock.time, clock.alarm] = [60_000, undefined];
    record();
    await settled();
    expect(clock.alarm).toBe(61_000);
  });

  test("one that meets another build is tried at a steady pace, and no failure is counted", async () => {
    vi.spyOn(console, "warn").mockImplementation(() => undefined);
    const tries: number[][] = [];
    const { clock, record, ring } = world((_subject, failures) => {
      if (tries.push([clock.time, failures]) < 4) throw new MixedBuilds();
    });
    record();
    await settled();
    for (let rings = 0; clock.alarm !== undefined && rings < 50; rings++) await ring();
    expect(tries).toEqual([0, 3000, 6000, 9000].map((time) => [time, 0]));
  });

  test("an alarm for a time between two milliseconds is set for the later", async () => {
    const { clock, record } = world(() => 250.5);
    record();
    await settled();
    expect(clock.alarm).toBe(251);
  });

  test("one that a crash cut short is run again by the alarm, but never twice at once", async () => {
    const handler = vi.fn(() => new Promise<void>(() => undefined));
    const { record, crash, ring } = world(handler);
    record();
    await ring();
    expect(handler.mock.calls).toEqual([["a:b", 0]]);
    crash();
    await ring();
    expect(handler).toHaveBeenCalledTimes(2);
  });

  test("a courtesy replaces one that waits, follows one under way, and is stored only to run again", async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const { promise, resolve } = Promise.withResolvers<void>();
    const handler = vi.fn<EffectHandler>().mockReturnValueOnce(promise).mockReturnValue(250);
    const { clock, runUnrecorded, rows } = world(handler);
    runUnrecorded(500);
    runUnrecorded();
    await vi.runAllTimersAsync();
    runUnrecorded();
    await vi.runAllTimersAsync();
    expect([handler.mock.calls.length, rows(), clock.alarm]).toEqual([1, [], undefined]);
    resolve();
    await vi.runAllTimersAsync();
    expect([handler.mock.calls.length, rows(), clock.alarm]).toEqual([2, [{ due_at: 250 }], 250]);
  });

  test("asking again for one that is near writes nothing, and yet it runs at once", async () => {
    const handler = vi.fn();
    const { recordBy, rows, changes, clock } = world(handler);
    recordBy(250);
    const before = changes();
    recordBy(5000);
    expect(rows()).toEqual([{ due_at: 250 }]);
    recordBy(0);
    expect(changes()).toBe(before);
    await settled();
    expect([handler.mock.calls.length, rows(), clock.time]).toEqual([1, [], 0]);
  });

  test("one that is far off is stored anew when it is wanted now, so a crash cannot put it off", () => {
    const { recordBy, rows } = world(() => new Promise(() => undefined));
    recordBy(60_000);
    recordBy(0);
    expect(rows()).toEqual([{ due_at: 0 }]);
  });

  test.for(["rings", "is lost in a crash"])("one that is near runs once, if its timer %s", async (fate) => {
    const handler = vi.fn();
    const { recordBy, clock, crash, ring } = world(handler);
    const timers: [number, () => void][] = [];
    Object.assign(clock, { setTimer: (...timer: (typeof timers)[0]) => (timers.push(timer), () => undefined) });
    recordBy(250);
    expect([timers.map(([ms]) => ms), clock.alarm]).toEqual([[250], 3000]);
    clock.time = 250;
    if (fate === "rings") timers[0]![1]();
    else crash();
    await settled();
    expect(handler).toHaveBeenCalledTimes(fate === "rings" ? 1 : 0);
    await ring();
    expect(handler).toHaveBeenCalledOnce();
  });

  test("the row of one that ends with a transaction goes in the same commit", async () => {
    const { record, rows, clock, state } = world(() => {
      clock.time += 5;
      state.store.transact(() => undefined);
    });
    Object.assign(clock, { setTimer: () => () => undefined });
    record();
    await settled();
    expect(rows()).toEqual([]);
  });

  test.for(["record", "recordBy", "recordOnce"] as const)(
    "%s keeps one whose last run has only just finished",
    async (how) => {
      const { record, rows, clock, state } = world(() => {
        clock.time += 5;
      });
      Object.assign(clock, { setTimer: () => () => undefined });
      record();
      await settled();
      expect(rows(), "its row waits for the next commit").toEqual([{ due_at: 0 }]);
      state.store.transact(() => state.store.effects[how]("work", "a:b", 9000));
      await settled();
      expect(rows()).toEqual([{ due_at: 9000 }]);
    },
  );

  test("one that is recorded again while under way runs again", async () => {
    const { promise, resolve } = Promise.withResolvers<void>();
    const handler = vi.fn(() => promise);
    const { record } = world(handler);
    record();
    await settled();
    record();
    resolve();
    await settled();
    expect(handler).toHaveBeenCalledTimes(2);
  });
});

/** Time, calls and crashes, all in the test's hands. */
import { setImmediate } from "node:timers/promises";
import type { Database } from "#gateway/durable/database.ts";
import type { EffectHandler } from "#gateway/durable/effects.ts";
import type { Migration } from "#gateway/durable/migrate.ts";
import { Store } from "#gateway/durable/store.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";

// workerd has this, and Node gets it with version 25.
Object.defineProperty(Uint8Array.prototype, "toHex", {
  value(this: Uint8Array) {
    return Buffer.from(this).toString("hex");
  },
});

export type Fate = "delivered" | "request lost" | "answer lost" | "doubled";

export class Network {
  time = 1_000_000;
  /** Calls that have left and not arrived. Any may arrive next. */
  readonly inFlight: ((fate: Fate) => void)[] = [];

  /** `alive` is the caller's: one that has crashed never hears the answer. */
  call<Value>(work: () => Value, alive = () => true) {
    return new Promise<Value>((resolve, reject) => {
      this.inFlight.push((fate) => {
        try {
          if (fate === "request lost") throw new Error("lost");
          const value = work();
          if (fate === "doubled") void this.call(work).catch(() => undefined);
          if (fate === "answer lost") throw new Error("lost");
          if (alive()) resolve(value);
        } catch (error) {
          if (alive()) reject(error);
        }
      });
    });
  }

  async arrive(index: number, fate: Fate) {
    this.inFlight.splice(index % Math.max(1, this.inFlight.length), 1)[0]?.(fate);
    await setImmediate();
  }
}

/** An object's tables and alarm, which outlive each crash of its memory. */
export class Host<Kind extends string> {
  readonly db: Database = memoryDatabase();
  alarm: number | undefined;
  store!: Store<Kind>;
  #life = 0;
  readonly #boot: () => Store<Kind>;

  constructor(
    network: Network,
    migrations: Migration[],
    handlers: (alive: () => boolean) => Record<Kind, EffectHandler>,
  ) {
    const clock = { now: () => network.time, setAlarm: (at: number) => void (this.alarm = at) };
    this.#boot = () => {
      const life = ++this.#life;
      return new Store(
        this.db,
        clock,
        migrations,
        handlers(() => life === this.#life),
      ).open();
    };
    this.crash();
  }

  crash() {
    this.store = this.#boot();
  }

  ringIfDue(now: number, erase?: () => boolean) {
    if (this.alarm === undefined || this.alarm > now) return;
    this.alarm = undefined;
    this.store.onAlarm(erase);
  }
}

/** What each object with tables and effects is built on. */
import { messageOf } from "#protocol/errors.ts";
import { log } from "../log.ts";
import { Changes } from "./changes.ts";
import { databaseOf, type Database } from "./database.ts";
import { Effects, type Clock, type EffectHandler } from "./effects.ts";
import { migrate, schemaVersion, type Migration } from "./migrate.ts";

const UNREADABLE_RETRY_MS = 60_000;

export class Store<Kind extends string> {
  readonly db: Database;
  readonly effects: Effects<Kind>;
  readonly changes = new Changes();
  readonly #clock: Clock;
  readonly #migrations: readonly Migration[];
  #open = false;

  constructor(db: Database, clock: Clock, migrations: readonly Migration[], handlers: Record<Kind, EffectHandler>) {
    this.db = db;
    this.effects = new Effects(db, clock, handlers);
    this.#clock = clock;
    this.#migrations = migrations;
  }

  static of<Kind extends string>(
    storage: DurableObjectStorage,
    migrations: readonly Migration[],
    handlers: Record<Kind, EffectHandler>,
  ): Store<Kind> {
    const clock: Clock = {
      now: () => Date.now(),
      setAlarm: (at) => void storage.setAlarm(at),
      setTimer(ms, ring) {
        const timer = setTimeout(ring, ms);
        return () => clearTimeout(timer);
      },
    };
    return new Store(databaseOf(storage), clock, migrations, handlers);
  }

  now(): number {
    return this.#clock.now();
  }

  /** False until the first write, so that asking about something unknown stores nothing. */
  get exists(): boolean {
    return this.#open || schemaVersion(this.db) > 0;
  }

  /** Migrating here, and not in a constructor, lets a refusal of newer state reach the caller as a message. */
  open(): this {
    if (!this.#open) migrate(this.db, this.#migrations);
    this.#open = true;
    return this;
  }

  /** Commits `work` whole or not at all, then starts the effects that it recorded. */
  transact<Value>(work: () => Value): Value {
    const value = this.open().db.transaction(work);
    this.effects.kick();
    return value;
  }

  /** `erase` may delete all of the object's storage, and gives whether it has. */
  onAlarm(erase?: () => boolean): void {
    this.effects.disarm();
    try {
      this.open();
    } catch (error) {
      // An alarm that throws is soon given up, and the release that can read this state would then never be woken.
      log("error", "an alarm is put off", { error: messageOf(error) });
      return this.#clock.setAlarm(this.now() + UNREADABLE_RETRY_MS);
    }
    if (erase?.()) this.#open = false;
    else this.effects.kick();
  }
}

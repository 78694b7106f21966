/**
 * All that an object still has to do. An effect is recorded in the transaction that calls for it, tried at once, and
 * tried again by alarm until it is done. It has no payload: its handler reads the present state of its subject.
 */
import { messageOf } from "#protocol/errors.ts";
import { log } from "../log.ts";
import { backoffMs } from "../time.ts";
import { MIXED_RETRY_S, MixedBuilds } from "./builds.ts";
import type { Database } from "./database.ts";

export const EFFECTS_TABLE_V1 = `
  CREATE TABLE effects (
    id TEXT PRIMARY KEY, due_at INTEGER NOT NULL, tries INTEGER NOT NULL, generation INTEGER NOT NULL
  ) WITHOUT ROWID;
  CREATE INDEX effects_by_time ON effects (due_at);`;

/**
 * Gives the time at which to run again, or nothing when done. One that throws is retried with backoff, and is told how
 * often in a row that has happened.
 */
export type EffectHandler = (subject: string, failures: number) => Promise<number | void> | number | void;

export interface Clock {
  now(): number;
  setAlarm(at: number): void;
  /** A timer in memory, which costs no write. It gives the function that cancels it. */
  setTimer?(ms: number, ring: () => void): () => void;
}

interface EffectRow {
  id: string;
  tries: number;
  generation: number;
}

const SELECT = "SELECT id, tries, generation FROM effects WHERE";

/** While effects are under way an alarm is always this near, so that a crash delays them no longer. */
const WATCHDOG_MS = 3000;
/** A timer waits for an effect that is this near, and the alarm only watches over it. An object with a timer is billed. */
const TIMER_WITHIN_MS = 500;
const REMOVED_WITHIN_MS = 20;
const MAX_UNDER_WAY = 32;
/** On Cloudflare the clock may stand this far short of the time of the alarm that is ringing. */
const CLOCK_LAG_MS = 100;

export class Effects<Kind extends string> {
  readonly #db: Database;
  readonly #clock: Clock;
  readonly #handlers: Record<Kind, EffectHandler>;
  readonly #underWay = new Set<string>();
  /** Effects that are done. They count as under way until their rows are deleted. */
  readonly #finished: EffectRow[] = [];
  /** Effects that are to run now, though their rows say a moment later. */
  readonly #hastened = new Set<string>();
  /** The timers of courtesies that have yet to begin. */
  readonly #waiting = new Map<string, ReturnType<typeof setTimeout>>();
  readonly #courtesies = new Map<string, Promise<void>>();
  #timer: { at: number; cancel(): void } | undefined;
  #kickedAt = -Infinity;
  #armedAt = Infinity;
  /** The time of the alarm that rang last, or a little later. An alarm that is set for that time again is lost. */
  #rangAt = -Infinity;

  constructor(db: Database, clock: Clock, handlers: Record<Kind, EffectHandler>) {
    this.#db = db;
    this.#clock = clock;
    this.#handlers = handlers;
  }

  /** Runs the effect at `dueAt`, in place of any time set before. */
  record(kind: Kind, subject: string, dueAt: number = this.#clock.now()): void {
    this.#removeFinished();
    this.#upsert(`${kind}:${subject}`, dueAt, "excluded.due_at");
  }

  /**
   * Runs the effect at `dueAt` at the latest. No row is written if one that is there will do: one that is due sooner, or
   * one so near that a crash would delay the effect no longer than it does any other.
   */
  recordBy(kind: Kind, subject: string, dueAt: number): void {
    const id = `${kind}:${subject}`;
    const now = this.#clock.now();
    this.#removeFinished();
    const stored = this.#dueAt(id);
    if (stored !== undefined && !this.#underWay.has(id)) {
      if (stored <= dueAt) return;
      if (dueAt <= now && stored <= now + WATCHDOG_MS) return void this.#hastened.add(id);
    }
    this.#upsert(id, dueAt, "min(due_at, excluded.due_at)");
  }

  isUnderWay(kind: Kind, subject: string): boolean {
    this.#removeFinished();
    return this.#underWay.has(`${kind}:${subject}`);
  }

  /** Leaves an effect that is already recorded as it is, which writes no row. For handlers that never await. */
  recordOnce(kind: Kind, subject: string, dueAt: number): void {
    const id = `${kind}:${subject}`;
    this.#removeFinished();
    if (this.#dueAt(id) === undefined) this.#db.run("INSERT INTO effects VALUES (?, ?, 0, 0)", id, dueAt);
  }

  /**
   * For a courtesy, which a restart may lose: it writes no row, unless its handler asks to run again. It takes the place
   * of one for the same subject that has yet to begin, and follows one that is under way.
   */
  runUnrecorded(kind: Kind, subject: string, afterMs = 0): void {
    const id = `${kind}:${subject}`;
    const perform = async (earlier: Promise<void> | undefined): Promise<void> => {
      await earlier;
      const again = await this.#handlers[kind](subject, 0);
      if (again === undefined) return;
      this.record(kind, subject, again);
      this.kick();
    };
    const begin = (): void => {
      this.#waiting.delete(id);
      const done: Promise<void> = perform(this.#courtesies.get(id))
        .catch((error: unknown) => log("warn", "effect failed", { effect: id, error: messageOf(error) }))
        .finally(() => this.#courtesies.get(id) === done && this.#courtesies.delete(id));
      this.#courtesies.set(id, done);
    };
    clearTimeout(this.#waiting.get(id) ?? null);
    this.#waiting.set(id, setTimeout(begin, afterMs));
  }

  drop(kind: Kind, subject: string): void {
    this.#db.run("DELETE FROM effects WHERE id = ?", `${kind}:${subject}`);
  }

  /** Call after each transaction. It never waits for an effect. */
  kick(isTimer = false): void {
    const now = (this.#kickedAt = this.#clock.now());
    this.#removeFinished();
    const firstAt = this.#dueAfter(-Number.MAX_VALUE);
    // SQLite compiles a statement again each time that its limit is bound.
    const dueNow = `${SELECT} due_at <= ? ORDER BY due_at LIMIT ${2 * MAX_UNDER_WAY}`;
    const due = firstAt <= now ? this.#db.all<EffectRow>(dueNow, now) : [];
    // A timer lets whoever waits for this transaction be answered first.
    if (this.#hastened.size > 0 && (isTimer || !this.#setsTimer(now, now))) {
      for (const id of this.#hastened) due.push(...this.#db.all<EffectRow>(`${SELECT} id = ?`, id));
      this.#hastened.clear();
    }
    for (const effect of due) {
      if (!this.#underWay.has(effect.id) && this.#underWay.size < MAX_UNDER_WAY) void this.#perform(effect);
    }
    const nextAt = firstAt <= now ? this.#dueAfter(now) : firstAt;
    const watchdogAt = now + WATCHDOG_MS;
    const wanted = this.#setsTimer(nextAt, now) ? watchdogAt : Math.min(nextAt, due.length > 0 ? watchdogAt : Infinity);
    // An alarm keeps whole milliseconds. Set for a fraction, it would ring just too early, and then never again.
    const wakeAt = Math.max(Math.ceil(wanted), this.#rangAt + 1);
    // An alarm that is long overdue may never ring, and must not keep the next from being set.
    if (this.#armedAt < now - WATCHDOG_MS) this.#armedAt = Infinity;
    // An alarm that is too early costs one idle wake, which is less than moving it on every change.
    if (wakeAt >= this.#armedAt) return;
    this.#armedAt = wakeAt;
    this.#clock.setAlarm(wakeAt);
  }

  /** The alarm has rung, so the next `kick` sets another. */
  disarm(): void {
    this.#rangAt = Math.min(this.#armedAt, this.#clock.now() + CLOCK_LAG_MS);
    this.#armedAt = Infinity;
    this.#clearTimer();
  }

  #dueAt(id: string): number | undefined {
    return this.#db.cached<{ due_at: number }>("effects", "SELECT due_at FROM effects WHERE id = ?", id)?.due_at;
  }

  #dueAfter(time: number): number {
    const query = "SELECT min(due_at) AS at FROM effects WHERE due_at > ?";
    return this.#db.cached<{ at: number | null }>("effects", query, time)?.at ?? Infinity;
  }

  /** Gives whether a timer will kick by then. */
  #setsTimer(at: number, now: number): boolean {
    if (at > now + TIMER_WITHIN_MS || !this.#clock.setTimer) return false;
    if (this.#timer && this.#timer.at <= at) return true;
    this.#clearTimer();
    const ring = (): void => {
      this.#timer = undefined;
      this.kick(true);
    };
    this.#timer = { at, cancel: this.#clock.setTimer(Math.ceil(at - now), ring) };
    return true;
  }

  #clearTimer(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  /** The generation tells an effect that was recorded again while under way from the one that finishes. */
  #upsert(id: string, dueAt: number, newDueAt: string): void {
    this.#db.run(
      `INSERT INTO effects VALUES (?, ?, 0, random() >> 12)
       ON CONFLICT DO UPDATE SET due_at = ${newDueAt}, generation = excluded.generation`,
      id,
      dueAt,
    );
  }

  async #perform({ id, tries, generation }: EffectRow): Promise<void> {
    this.#underWay.add(id);
    const colon = id.indexOf(":");
    const kind = id.slice(0, colon) as Kind;
    let again: number | void;
    let failures = 0;
    try {
      // The caller finishes first, so that handlers never nest.
      await Promise.resolve();
      again = await this.#handlers[kind](id.slice(colon + 1), tries);
    } catch (error) {
      log("warn", "effect failed", { effect: id, tries, error: messageOf(error) });
      // An upgrade is no fault of the effect's, and must not use up the tries of one that gives up.
      const isUpgrade = error instanceof MixedBuilds;
      again = this.#clock.now() + (isUpgrade ? MIXED_RETRY_S * 1000 : backoffMs(tries));
      failures = isUpgrade ? tries : tries + 1;
    }
    const unchanged = "id = ? AND generation = ?";
    const now = this.#clock.now();
    if (again !== undefined) {
      this.#underWay.delete(id);
      this.#db.run(`UPDATE effects SET due_at = ?, tries = ? WHERE ${unchanged}`, again, failures, id, generation);
      return this.kick();
    }
    this.#finished.push({ id, tries, generation });
    // Its row should go with a commit that is due anyway. A kick in the last millisecond usually means that one is, from
    // the handler's own transaction. Otherwise the row waits a moment for the next, unless something waits for its place.
    const sharesCommit = now - this.#kickedAt <= 1;
    const holdsUp = (): boolean =>
      this.#underWay.size === MAX_UNDER_WAY || !this.#db.first(`${SELECT} ${unchanged}`, id, generation);
    if (sharesCommit || holdsUp() || !this.#setsTimer(now + REMOVED_WITHIN_MS, now)) this.kick();
  }

  /** Call before anything that goes by which rows there are. If its transaction is undone, the effects only run again. */
  #removeFinished(): void {
    for (const { id, generation } of this.#finished.splice(0)) {
      this.#underWay.delete(id);
      this.#db.run("DELETE FROM effects WHERE id = ? AND generation = ?", id, generation);
    }
  }
}

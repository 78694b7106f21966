/** Where each schedule stands. The `Directory` keeps this, so that it changes in one transaction with the config. */
import { nextFiring, type Schedule } from "#protocol/config/schedules.ts";
import type { Firing } from "#protocol/schedule.ts";
import { records, type Database } from "../durable/database.ts";
import type { Effects } from "../durable/effects.ts";

export interface ScheduleStore {
  db: Database;
  effects: Pick<Effects<"fire_schedule">, "record" | "drop">;
  now(): number;
  transact<Value>(work: () => Value): Value;
}

export interface ScheduleState {
  schedule: Schedule;
  /** Where its config was pushed to, which is where links point when there is no `public_url`. */
  origin: string;
  dueAt: number | undefined;
  lastFiring?: Firing;
  lastRunId?: string;
}

export function allSchedules(db: Database): ScheduleState[] {
  return records<ScheduleState>(db, "SELECT record FROM schedules ORDER BY id");
}

export function findSchedule(db: Database, id: string): ScheduleState | undefined {
  return records<ScheduleState>(db, "SELECT record FROM schedules WHERE id = ?", id)[0];
}

export function saveSchedule({ db, effects }: ScheduleStore, state: ScheduleState): void {
  const { id } = state.schedule;
  db.run("INSERT OR REPLACE INTO schedules VALUES (?, ?)", id, JSON.stringify(state));
  if (state.dueAt === undefined) effects.drop("fire_schedule", id);
  else effects.record("fire_schedule", id, state.dueAt);
}

/** A schedule whose timing is unchanged stays due when it was, so the push at a start loses no missed firing. */
export function adoptSchedules(store: ScheduleStore, schedules: Schedule[], origin: string): void {
  const known = new Map(allSchedules(store.db).map((state) => [state.schedule.id, state]));
  for (const schedule of schedules) {
    const old = known.get(schedule.id);
    known.delete(schedule.id);
    const sameTiming = old?.schedule.cron === schedule.cron && old.schedule.timezone === schedule.timezone;
    saveSchedule(store, {
      ...old,
      schedule,
      origin,
      dueAt: sameTiming ? old.dueAt : nextFiring(schedule, store.now()),
    });
  }
  for (const id of known.keys()) {
    store.db.run("DELETE FROM schedules WHERE id = ?", id);
    store.effects.drop("fire_schedule", id);
  }
}

export function noteRun(store: ScheduleStore, id: string, lastRunId: string): void {
  const state = findSchedule(store.db, id);
  if (state) saveSchedule(store, { ...state, lastRunId });
}

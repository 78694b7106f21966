/** The rule for firings that come late. */
import { nextFiring, type Schedule } from "#protocol/config/schedules.ts";

const GRACE_MS = 60_000;

type Timing = Pick<Schedule, "cron" | "timezone" | "missed">;

export function isDropped({ missed }: Timing, dueAt: number, now: number): boolean {
  return missed === "skip" && now - dueAt > GRACE_MS;
}

/** One firing stands for all that were due by now. A dropped one leaves the next, if that is recent enough. */
export function dueAfter(timing: Timing, dueAt: number, now: number): number | undefined {
  return nextFiring(timing, isDropped(timing, dueAt, now) ? now - GRACE_MS : now);
}

import { expect, test } from "vitest";
import { dueAfter, isDropped } from "#gateway/schedules.ts";
import { nextFiring } from "#protocol/config/schedules.ts";

const at = (time: string) => Date.parse(`2027-01-04T${time}Z`);

test.each([
  ["run_once", "12:30:00", false, "13:00"],
  ["skip", "09:00:59", false, "10:00"],
  ["skip", "12:30:00", true, "13:00"],
  ["skip", "12:00:30", true, "12:00"],
] as const)("with missed = %s, the 09:00 firing found at %s", (missed, now, dropped, next) => {
  const hourly = { cron: "@hourly", timezone: "UTC", missed };
  expect(isDropped(hourly, at("09:00"), at(now))).toBe(dropped);
  expect(dueAfter(hourly, at("09:00"), at(now))).toBe(at(next));
});

test("a time that the clocks skip or repeat fires once that day", () => {
  const timing = { cron: "30 2 * * *", timezone: "Europe/Berlin" };
  const firings = (from: string) => {
    const first = nextFiring(timing, Date.parse(from))!;
    return [first, nextFiring(timing, first + 5)!].map((at) => new Date(at).toISOString().slice(5, 16));
  };
  expect(firings("2027-03-27T12:00Z")).toEqual(["03-28T01:00", "03-29T00:30"]);
  expect(firings("2027-10-30T12:00Z")).toEqual([expect.stringMatching(/^10-31T0[01]:30/), "11-01T01:30"]);
});

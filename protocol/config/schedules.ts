import { Cron } from "croner";
import { z } from "zod";
import { messageOf } from "../errors.ts";
import { nameSchema } from "./fields.ts";
import { automationFields } from "./hooks.ts";

interface Timing {
  cron: string;
  timezone: string;
}

/** The first firing after `after`, if there is one. */
export function nextFiring({ cron, timezone }: Timing, after: number): number | undefined {
  return new Cron(cron, { timezone }).nextRun(new Date(after))?.getTime();
}

/** Judged at a fixed time, so that a stored config never turns invalid. */
const JUDGED_AT = Date.UTC(2026, 0, 1);

function problemWith(timing: Timing): string | undefined {
  try {
    return nextFiring(timing, JUDGED_AT) === undefined ? "that time never comes" : undefined;
  } catch (error) {
    return messageOf(error).replace(/^Cron\w+: /, "");
  }
}

export const scheduleSchema = z.strictObject({
  id: nameSchema,
  ...automationFields,
  cron: z
    .string()
    .trim()
    .superRefine((cron, context) => {
      const problem = problemWith({ cron, timezone: "UTC" });
      if (problem) context.addIssue(`must be a cron expression, such as "0 9 * * mon-fri": ${problem}`);
    }),
  timezone: z
    .string()
    .trim()
    .refine(
      (timezone) => timezone && !problemWith({ cron: "@daily", timezone }),
      'must be a time zone, such as "Europe/Berlin"',
    )
    .default("UTC"),
  message: z.string().min(1),
  /** Without it, no firing remembers another. */
  session: z.string().min(1).max(256).optional(),
  /** For a firing that comes while the last run is unfinished. */
  overlap: z.enum(["skip", "allow"]).default("skip"),
  /** For the firings that came while the gateway was down. */
  missed: z.enum(["run_once", "skip"]).default("run_once"),
});
export type Schedule = z.infer<typeof scheduleSchema>;

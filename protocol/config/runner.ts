import { z } from "zod";
import { nameSchema } from "./fields.ts";

export const runnerSettingsSchema = z.strictObject({
  pool: nameSchema.default("default"),
  concurrency: z.int().positive().max(1000).default(4),
});
export type RunnerSettings = z.infer<typeof runnerSettingsSchema>;

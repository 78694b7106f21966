import { z } from "zod";
import { nameSchema } from "./fields.ts";

/** An OCI runtime by the name that the engine knows it by, such as `runsc` for gVisor. */
export const runtimeSchema = z.string().trim().min(1).max(128);

export const runnerSettingsSchema = z.strictObject({
  pool: nameSchema.default("default"),
  concurrency: z.int().positive().max(1000).default(4),
  runtime: runtimeSchema.optional(),
  /** The disk for prepared and kept workspaces. The least recently used go first. */
  cache_mb: z.int().nonnegative().default(20_480),
});
export type RunnerSettings = z.infer<typeof runnerSettingsSchema>;

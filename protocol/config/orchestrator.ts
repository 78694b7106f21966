/** Work that another system owns for hours. Each of its three commands runs in a container of its own. */
import { z } from "zod";
import { containerAgentFields } from "./container-agent.ts";

const argvSchema = z.tuple([z.string().min(1)], z.string());

export const orchestrationSchema = z.object({
  status_every_ms: z.int().positive().default(30_000),
  /** For the work as a whole. `timeout_ms` is for each command. */
  work_timeout_ms: z
    .int()
    .positive()
    .default(24 * 60 * 60_000),
});

export const orchestratorSchema = z.strictObject({
  ...containerAgentFields,
  ...orchestrationSchema.shape,
  kind: z.literal("orchestrator"),
  submit: argvSchema,
  status: argvSchema,
  cancel: argvSchema,
});
export type OrchestratorAgent = z.infer<typeof orchestratorSchema>;

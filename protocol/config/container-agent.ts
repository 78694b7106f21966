/** Agents that run in a container, as they are once their recipe has been merged in. */
import { z } from "zod";
import { agentPolicyFields } from "./agent-policy.ts";
import { egressFields } from "./egress.ts";
import { aptSchema, envNameSchema, nameSchema } from "./fields.ts";
import { runtimeSchema } from "./runner.ts";
import { workspaceFields } from "./workspace.ts";

export const containerLimitsSchema = z.strictObject({
  memory_mb: z.int().min(64).default(512),
  cpus: z.number().min(0.01).default(1),
  pids: z.int().min(32).default(256),
  disk_mb: z.int().positive().default(512),
});
export type ContainerLimits = z.infer<typeof containerLimitsSchema>;

export const containerAgentFields = {
  ...agentPolicyFields,
  ...egressFields,
  ...workspaceFields,
  pool: nameSchema.default("default"),
  warm: z.int().nonnegative().max(64).default(1),
  /** How many may be kept warm while runs keep finding none. */
  max_warm: z.int().nonnegative().max(64).optional(),
  image: z.string().trim().min(1).optional(),
  /** The absolute path of a folder with a Dockerfile. The loader resolves it. */
  build: z.string().min(1).optional(),
  /** The loader makes these from the paths that the user lists: `from` is absolute, `to` is under /recipe. */
  copy: z.array(z.strictObject({ from: z.string(), to: z.string() })).default([]),
  apt: aptSchema.default([]),
  env: z.record(envNameSchema, z.string()).default({}),
  limits: containerLimitsSchema.prefault({}),
  /** Overrides the runner's. */
  runtime: runtimeSchema.optional(),
};

export const commandAgentSchema = z.strictObject({
  ...containerAgentFields,
  kind: z.enum(["cli", "artifact-cli"]),
  command: z.string().min(1),
  args: z.array(z.string()).default([]),
});
export type CommandAgent = z.infer<typeof commandAgentSchema>;

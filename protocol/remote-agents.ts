/** A2A agents that an operator adds while the gateway runs. */
import { z } from "zod";
import { a2aAgentSchema } from "./config/http-agent.ts";
import { agentInfoSchema } from "./diagnostics.ts";

const settingsSchema = a2aAgentSchema.pick({
  id: true,
  endpoint: true,
  description: true,
  skills: true,
  timeout_ms: true,
  require_approval: true,
  approvers: true,
});

export const registrationSchema = settingsSchema.extend({
  /** Sent as a bearer token. The gateway keeps it, and never shows it again. */
  api_key: z
    .string()
    .trim()
    .regex(/^[!-~]{1,4096}$/, "must be printable characters with no spaces")
    .optional(),
});
export type Registration = z.input<typeof registrationSchema>;

export const remoteAgentSchema = settingsSchema.extend({ registered_by: z.string(), created_at: z.iso.datetime() });
export type RemoteAgent = z.infer<typeof remoteAgentSchema>;

export const registeredSchema = remoteAgentSchema.extend(
  agentInfoSchema.pick({ state: true, detail: true, fix: true }).shape,
);
export type Registered = z.infer<typeof registeredSchema>;

export const remoteAgentListSchema = z.object({ agents: z.array(remoteAgentSchema) });
export type RemoteAgentList = z.infer<typeof remoteAgentListSchema>;

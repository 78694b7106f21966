/** What each kind of agent can promise. The gateway selects by this, whether or not a runner is online. */
import { z } from "zod";

export const capabilitySchema = z.enum(["cancellation", "structured_events", "sessions", "approval_interception"]);
export type Capability = z.infer<typeof capabilitySchema>;

export const KIND_CAPABILITIES = {
  cli: ["cancellation"],
  "artifact-cli": ["cancellation"],
} as const satisfies Record<string, readonly Capability[]>;

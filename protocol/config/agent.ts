/** Every kind of agent, and the part of one that the gateway is given. */
import { z } from "zod";
import { agentPolicySchema } from "./agent-policy.ts";
import { commandAgentSchema } from "./container-agent.ts";
import { capabilitySchema, KIND_CAPABILITIES } from "./kinds.ts";

export const agentSchema = z.discriminatedUnion("kind", [commandAgentSchema]);
export type Agent = z.infer<typeof agentSchema>;

/** No command, image, allowlist or provider key: a stolen gateway cannot choose what runs. */
export const gatewayAgentSchema = agentPolicySchema.extend({
  kind: z.string(),
  capabilities: z.array(capabilitySchema),
  pool: z.string(),
  /** The repositories that a run may ask for. */
  repos: z.array(z.string()),
});
export type GatewayAgent = z.infer<typeof gatewayAgentSchema>;

export function gatewayPartOfAgent(agent: Agent): GatewayAgent {
  return gatewayAgentSchema.parse({
    ...agent,
    capabilities: KIND_CAPABILITIES[agent.kind],
    repos: agent.workspace?.repos ?? [],
  });
}

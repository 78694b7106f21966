import type { GatewayAgent } from "#protocol/config/agent.ts";
import { VERSION } from "#protocol/version.ts";

/** The versions spell security differently, so each gets a card of its own. Both name both interfaces. */
export function cardOf(agent: GatewayAgent, url: string, isV1: boolean): object {
  const description = agent.description ?? `The agent ${agent.id}, through Sallyport`;
  const shared = {
    name: agent.id,
    description,
    version: VERSION,
    supportedInterfaces: ["1.0", "0.3"].map((protocolVersion) => ({
      url,
      protocolBinding: "JSONRPC",
      protocolVersion,
    })),
    capabilities: { streaming: true, pushNotifications: false },
    defaultInputModes: ["text/plain", "application/json", "*/*"],
    defaultOutputModes: ["text/plain", "*/*"],
    skills: [{ id: agent.id, name: agent.id, description, tags: agent.capabilities }],
  };
  if (isV1) {
    return {
      ...shared,
      securitySchemes: { token: { httpAuthSecurityScheme: { scheme: "bearer" } } },
      securityRequirements: [{ schemes: { token: { list: [] } } }],
    };
  }
  return {
    ...shared,
    url,
    protocolVersion: "0.3.0",
    preferredTransport: "JSONRPC",
    securitySchemes: { token: { type: "http", scheme: "bearer" } },
    security: [{ token: [] }],
  };
}

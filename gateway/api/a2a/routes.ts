/** Each agent is an A2A server at `/a2a/{agent}`, for those who may use it. */
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { allowedAgent, routeFor } from "#protocol/policy/routing.ts";
import { VERSION } from "#protocol/version.ts";
import { originOf, router, type RequestContext } from "../router.ts";
import { JSON_HEADERS, perform } from "./methods.ts";
import { callSchema, failure, RpcError, type Call } from "./rpc.ts";

function agentOf(c: RequestContext): GatewayAgent {
  const { config } = c.get("deployment");
  return allowedAgent(config, routeFor(config, c.get("caller")), c.req.param("agent") ?? "");
}

function versionOf(c: RequestContext): string {
  return c.req.header("a2a-version") || "0.3";
}

async function readCall(c: RequestContext): Promise<Call> {
  const body: unknown = await c.req.json().catch(() => {
    throw new RpcError("PARSE_ERROR", "The body is not JSON.");
  });
  const call = callSchema.safeParse(body).data;
  if (!call) throw new RpcError("INVALID_REQUEST", "The body is not one JSON-RPC 2.0 request.");
  return call;
}

export const a2aRoutes = router();

a2aRoutes.on("GET", ["/a2a/:agent/.well-known/agent-card.json", "/a2a/:agent/.well-known/agent.json"], (c) => {
  const agent = agentOf(c);
  const card = cardOf(agent, `${originOf(c)}/a2a/${agent.id}`, versionOf(c).startsWith("1"));
  return c.json(card, 200, { vary: "a2a-version" });
});

a2aRoutes.on("POST", ["/a2a/:agent", "/a2a/:agent/"], async (c) => {
  const agent = agentOf(c);
  let call: Call | undefined;
  try {
    call = await readCall(c);
    if (!/^(?:0\.3|1\.0)(?:\.\d+)?$/.test(versionOf(c)))
      throw new RpcError("VERSION_NOT_SUPPORTED", "Use A2A 0.3 or 1.0.");
    return await perform(c, agent, call);
  } catch (error) {
    // Where the audit log looks for a refusal.
    if (error instanceof Error) c.error = error;
    return c.body(failure(call?.id ?? null, error, c), 200, JSON_HEADERS);
  }
});

/** The versions spell security differently, so each gets a card of its own. Both name both interfaces. */
function cardOf(agent: GatewayAgent, url: string, isV1: boolean): object {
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

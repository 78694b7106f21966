import { z } from "@hono/zod-openapi";
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { capabilitySchema } from "#protocol/config/kinds.ts";
import {
  agentListSchema,
  diagnosticsSchema,
  dryRunSchema,
  healthSchema,
  type AgentInfo,
} from "#protocol/diagnostics.ts";
import { mayAct, readsEverything, requireOperator } from "#protocol/policy/caller.ts";
import { findRoute, routeFor } from "#protocol/policy/routing.ts";
import { runRequestSchema } from "#protocol/run.ts";
import { VERSION } from "#protocol/version.ts";
import { select } from "../admission/selection.ts";
import { checkAgent, checkChannel, checkEach, checkFollowing, checkSecrets, describeAgent } from "../diagnostics.ts";
import { secretsOf } from "../env.ts";
import { operatorOnly } from "./auth.ts";
import { checkOidc } from "./console/oidc.ts";
import { addRoute, json, jsonBody, originOf, router, type RequestContext } from "./router.ts";
import { allRunners } from "./runners.ts";
import { checkSockets } from "./sockets.ts";

async function describeAll(c: RequestContext, agents: GatewayAgent[]): Promise<AgentInfo[]> {
  const runners = await allRunners(c);
  return checkEach(agents, (agent) => describeAgent(c.env, agent, runners, originOf(c)));
}

/** Every agent of the gateway, each with whether it is one of the caller's `own`. */
async function describeEvery(c: RequestContext, own: GatewayAgent[]): Promise<AgentInfo[]> {
  const { caller, deployment } = c.var;
  if (!readsEverything(caller)) requireOperator(caller);
  const agents = await describeAll(c, deployment.config.agents);
  return agents.map((agent) => ({ ...agent, may_use: mayAct(caller) && own.some(({ id }) => id === agent.id) }));
}

export const diagnosticRoutes = router();

addRoute(diagnosticRoutes, "get", "/api/agents", {
  summary: "List the agents that you may use, and how they stand",
  request: {
    query: z.object({
      capability: capabilitySchema.optional(),
      skill: z.string().trim().toLowerCase().optional(),
      all: z
        .enum(["true", "false"])
        .optional()
        .describe("For operators: also those that your routing rule does not allow"),
    }),
  },
  responses: { 200: json(agentListSchema, "In config order") },
  async handler(c) {
    const { capability, skill, all } = c.req.valid("query");
    const route = findRoute(c.get("deployment").config, c.get("caller"));
    const own = route?.agents ?? [];
    const agents = (await (all === "true" ? describeEvery(c, own) : describeAll(c, own))).filter(
      (agent) => (!capability || agent.capabilities.includes(capability)) && (!skill || agent.skills?.includes(skill)),
    );
    return c.json({ agents, default_agent: route?.defaultAgent.id ?? null }, 200);
  },
});

addRoute(diagnosticRoutes, "post", "/api/agents/{id}/dry-run", {
  summary: "See what a request to an agent would come to, without starting anything",
  request: { body: { ...jsonBody(runRequestSchema.partial()), required: false } },
  responses: { 200: json(dryRunSchema, "The agent that would run") },
  async handler(c) {
    const { config } = c.get("deployment");
    const request = { ...c.req.valid("json"), agent: c.req.param("id") };
    const { agent, reason, rule } = select(config, routeFor(config, c.get("caller")), request);
    const described = await describeAgent(c.env, agent, await allRunners(c), originOf(c));
    const model = request.model ?? agent.model;
    return c.json({ agent: described, selection_reason: reason, routing_rule: rule, model }, 200);
  },
});

addRoute(diagnosticRoutes, "get", "/api/diagnostics/health", {
  summary: "For a monitor: whether all of your agents are ready",
  responses: { 200: json(healthSchema, "All are ready"), 503: json(healthSchema, "Some are not") },
  async handler(c) {
    const agents = await describeAll(c, findRoute(c.get("deployment").config, c.get("caller"))?.agents ?? []);
    const ok = agents.length > 0 && agents.every(({ state }) => state === "ready");
    return c.json({ ok, agents: Object.fromEntries(agents.map(({ id, state }) => [id, state])) }, ok ? 200 : 503);
  },
});

addRoute(diagnosticRoutes, "get", "/api/diagnostics", {
  summary: "Check the gateway's secrets, channels and agents",
  middleware: operatorOnly,
  responses: { 200: json(diagnosticsSchema, "Each finding, with its fix") },
  async handler(c) {
    const { deployment } = c.var;
    const agents = await describeAll(c, deployment.config.agents);
    const channels = await checkEach([...deployment.channels], ([id, channel]) => checkChannel(id, channel));
    const checks = [
      ...checkSecrets(deployment, secretsOf(c.env)),
      ...channels,
      ...(await checkSockets(c.env, deployment.config.channels)),
      ...(await checkOidc(c)),
      ...agents.map(checkAgent),
      ...checkFollowing(deployment),
    ];
    return c.json({ version: VERSION, config_version: deployment.configVersion, agents, checks }, 200);
  },
});

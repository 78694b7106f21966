import { createRoute, z } from "@hono/zod-openapi";
import { capabilitySchema } from "#protocol/config/kinds.ts";
import {
  agentListSchema,
  diagnosticsSchema,
  dryRunSchema,
  healthSchema,
  type AgentList,
} from "#protocol/diagnostics.ts";
import { findRoute, routeFor } from "#protocol/policy/routing.ts";
import { runRequestSchema } from "#protocol/run.ts";
import { VERSION } from "#protocol/version.ts";
import { select } from "../admission/selection.ts";
import { checkAgent, checkChannel, checkSecrets, describeAgent } from "../diagnostics.ts";
import { secretsOf } from "../env.ts";
import { operatorOnly } from "./auth.ts";
import { json, jsonBody, originOf, refusals, router, type RequestContext } from "./router.ts";
import { allRunners } from "./runners.ts";

async function callersAgents(c: RequestContext): Promise<AgentList> {
  const route = findRoute(c.var.deployment.config, c.var.caller);
  const runners = await allRunners(c);
  return {
    agents: await Promise.all(route?.agents.map((agent) => describeAgent(c.env, agent, runners, originOf(c))) ?? []),
    default_agent: route?.defaultAgent.id ?? null,
  };
}

export const diagnosticRoutes = router();

diagnosticRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/agents",
    summary: "List the agents that you may use, and how they stand",
    request: {
      query: z.object({ capability: capabilitySchema.optional(), skill: z.string().trim().toLowerCase().optional() }),
    },
    responses: { 200: json(agentListSchema, "In config order"), ...refusals },
  }),
  async (c) => {
    const { capability, skill } = c.req.valid("query");
    const list = await callersAgents(c);
    const agents = list.agents.filter(
      (agent) => (!capability || agent.capabilities.includes(capability)) && (!skill || agent.skills?.includes(skill)),
    );
    return c.json({ ...list, agents }, 200);
  },
);

diagnosticRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/agents/{id}/dry-run",
    summary: "See what a request to an agent would come to, without starting anything",
    request: {
      params: z.object({ id: z.string() }),
      body: { ...jsonBody(runRequestSchema.partial()), required: false },
    },
    responses: { 200: json(dryRunSchema, "The agent that would run"), ...refusals },
  }),
  async (c) => {
    const { config } = c.var.deployment;
    const request = { ...c.req.valid("json"), agent: c.req.valid("param").id };
    const { agent, reason, rule } = select(config, routeFor(config, c.var.caller), request);
    const described = await describeAgent(c.env, agent, await allRunners(c), originOf(c));
    return c.json(
      { agent: described, selection_reason: reason, routing_rule: rule, model: request.model ?? agent.model },
      200,
    );
  },
);

diagnosticRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/diagnostics/health",
    summary: "For a monitor: whether all of your agents are ready",
    responses: { 200: json(healthSchema, "All are ready"), 503: json(healthSchema, "Some are not"), ...refusals },
  }),
  async (c) => {
    const { agents } = await callersAgents(c);
    const ok = agents.length > 0 && agents.every(({ state }) => state === "ready");
    return c.json({ ok, agents: Object.fromEntries(agents.map(({ id, state }) => [id, state])) }, ok ? 200 : 503);
  },
);

diagnosticRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/diagnostics",
    summary: "Check the gateway's secrets, channels and agents",
    middleware: operatorOnly,
    responses: { 200: json(diagnosticsSchema, "Each finding, with its fix"), ...refusals },
  }),
  async (c) => {
    const { deployment } = c.var;
    const runners = await allRunners(c);
    const agents = await Promise.all(
      deployment.config.agents.map((agent) => describeAgent(c.env, agent, runners, originOf(c))),
    );
    const channels = await Promise.all([...deployment.channels].map(([id, channel]) => checkChannel(id, channel)));
    const checks = [...checkSecrets(deployment, secretsOf(c.env)), ...channels, ...agents.map(checkAgent)];
    return c.json({ version: VERSION, config_version: deployment.configVersion, agents, checks }, 200);
  },
);

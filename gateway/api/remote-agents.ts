import { z } from "@hono/zod-openapi";
import { endpointProblem, loopProblem } from "#protocol/config/endpoints.ts";
import { nameSchema } from "#protocol/config/fields.ts";
import { a2aAgentSchema } from "#protocol/config/http-agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import {
  registeredSchema,
  registrationSchema,
  remoteAgentListSchema,
  remoteAgentSchema,
} from "#protocol/remote-agents.ts";
import { randomHex } from "../crypto.ts";
import { probe } from "../diagnostics.ts";
import { refreshDeployment } from "../directory/deployment.ts";
import { directoryOf } from "../directory/stub.ts";
import { describeByCard } from "../upstreams/a2a/rpc.ts";
import { connectionTo } from "../upstreams/connection.ts";
import { afterChange, operatorOnly } from "./auth.ts";
import { addRoute, json, jsonBody, originOf, router } from "./router.ts";

const CARD_WITHIN_MS = 5000;

export const remoteAgentRoutes = router();

addRoute(remoteAgentRoutes, "post", "/api/remote-agents", {
  summary: "Register a remote A2A agent, or replace a registration",
  middleware: operatorOnly,
  request: { body: jsonBody(registrationSchema) },
  responses: { 200: json(registeredSchema, "The agent, and how it stands") },
  async handler(c) {
    const { api_key, ...settings } = c.req.valid("json");
    const problem = endpointProblem(settings.endpoint) ?? loopProblem(settings.endpoint, [originOf(c), c.req.url]);
    if (problem) throw new SallyportError("invalid_request", `endpoint ${problem}.`);
    const upstream = a2aAgentSchema.parse({ ...settings, kind: "a2a" });
    const card = await describeByCard(connectionTo(c.env, upstream, AbortSignal.timeout(CARD_WITHIN_MS)));
    const agent = {
      ...settings,
      description: settings.description ?? card.description,
      skills: settings.skills.length > 0 ? settings.skills : card.skills,
      registered_by: c.get("caller").id,
      created_at: new Date().toISOString(),
    };
    const key = api_key === undefined ? undefined : { name: `REGISTERED_KEY_${randomHex(8)}`, value: api_key };
    await directoryOf(c.env).registerAgent({ agent, key });
    await afterChange(c, "agent.registered", `${agent.id} at ${agent.endpoint}`);
    return c.json({ ...agent, ...(await probe(c.env, { ...upstream, api_key_env: key?.name }, originOf(c))) }, 200);
  },
});

addRoute(remoteAgentRoutes, "get", "/api/remote-agents", {
  summary: "List the registered A2A agents",
  middleware: operatorOnly,
  responses: { 200: json(remoteAgentListSchema, "By id") },
  handler: async (c) =>
    c.json({ agents: (await refreshDeployment(c.env)).remoteAgents.map(({ agent }) => agent) }, 200),
});

addRoute(remoteAgentRoutes, "delete", "/api/remote-agents/{id}", {
  summary: "Remove a registered A2A agent",
  middleware: operatorOnly,
  request: { params: z.object({ id: nameSchema }) },
  responses: { 200: json(remoteAgentSchema, "The agent that was removed") },
  async handler(c) {
    const agent = await directoryOf(c.env).removeAgent(c.req.valid("param").id);
    await afterChange(c, "agent.removed", agent.id);
    return c.json(agent, 200);
  },
});

import type { GatewayAgent } from "#protocol/config/agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import { findRoute, isCalled } from "#protocol/policy/routing.ts";
import { router, type RequestContext } from "../router.ts";
import { actForMember } from "./acting.ts";
import { chatCompletion } from "./chat.ts";
import { createResponse } from "./responses.ts";

function agentsOf(c: RequestContext): GatewayAgent[] {
  return findRoute(c.var.deployment.config, c.var.caller)?.agents ?? [];
}

function asModel({ id, description }: GatewayAgent): object {
  return { id, object: "model", created: 0, owned_by: "sallyport", description };
}

export const openAiRoutes = router();

openAiRoutes.use("/v1/*", actForMember);

openAiRoutes.get("/v1/models", (c) => c.json({ object: "list", data: agentsOf(c).map(asModel) }));

openAiRoutes.get("/v1/models/:id", (c) => {
  const agent = agentsOf(c).find((candidate) => isCalled(candidate, c.req.param("id")));
  if (!agent) throw new SallyportError("unknown_agent", "You have no agent of that name.");
  return c.json(asModel(agent));
});

openAiRoutes.post("/v1/chat/completions", chatCompletion);
openAiRoutes.post("/v1/responses", createResponse);

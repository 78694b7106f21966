/** The OpenAI routes. */
import type { MiddlewareHandler } from "hono";
import { cors } from "hono/cors";
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import { requireMayAct, type Caller } from "#protocol/policy/caller.ts";
import { findRoute, isCalled } from "#protocol/policy/routing.ts";
import type { Deployment } from "../../directory/deployment.ts";
import { clip } from "../../text.ts";
import { router, type App, type RequestContext } from "../router.ts";
import { RUN_ID_HEADER } from "./answer.ts";
import { chatCompletion } from "./chat.ts";
import { WARNING_HEADER } from "./format.ts";
import { createResponse, readResponse } from "./responses.ts";

const USER_HEADER = "x-sallyport-user";

function memberOf({ config, people }: Deployment, group: string, name: string): Caller | undefined {
  const wanted = name.trim().toLowerCase();
  const member = people.identity(config.identities.find(({ email }) => email === wanted)?.id ?? wanted);
  return member?.groups.includes(group) ? member : undefined;
}

/** Lets one token, such as a chat UI's, act for a group's members, who keep their own routing, sessions and budgets. */
const actForMember: MiddlewareHandler<App> = (c, next) => {
  const [deployment, caller] = [c.get("deployment"), c.get("caller")];
  const grant = deployment.config.identities.find(({ id }) => id === caller.id)?.acts_for;
  // A header that a client sends unasked counts only where the config names it.
  const name = (grant?.header && c.req.header(grant.header)) ?? c.req.header(USER_HEADER);
  if (name === undefined) return next();
  const member = grant && memberOf(deployment, grant.group, name);
  if (!member) {
    throw new SallyportError(
      "forbidden",
      `This token may not act for ${JSON.stringify(clip(name, 128))}.`,
      "They need an identity, with that id or `email`, in the group that the token's `acts_for` names.",
    );
  }
  requireMayAct(member);
  // Neither an operator's powers nor agents beyond the token's scope are gained this way.
  c.set("caller", { ...member, role: "member", agents: caller.agents });
  return next();
};

/** Answers browsers for the pages in `gateway.cors_origins`. They send a token like any client: no cookie is let through. */
export const allowListedOrigins: MiddlewareHandler<App> = (c, next) => {
  const listed = c.get("deployment").config.gateway.cors_origins;
  if (!listed?.length) return next();
  const exposeHeaders = [RUN_ID_HEADER, WARNING_HEADER, "x-should-retry", "retry-after", "retry-after-ms"];
  const origin = listed.includes("*") ? "*" : listed;
  return cors({ origin, exposeHeaders, allowMethods: ["GET", "POST"], maxAge: 600 })(c, next);
};

function agentsOf(c: RequestContext): GatewayAgent[] {
  return findRoute(c.get("deployment").config, c.get("caller"))?.agents ?? [];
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
openAiRoutes.get("/v1/responses/:id", (c) => readResponse(c, c.req.param("id")));

import {
  createdTokenSchema,
  tokenInfoSchema,
  tokenListSchema,
  tokenRequestSchema,
  type TokenInfo,
} from "#protocol/directory.ts";
import { SallyportError } from "#protocol/errors.ts";
import { isCalled } from "#protocol/policy/routing.ts";
import { randomHex, sha256Hex } from "../crypto.ts";
import { refreshDeployment } from "../directory/deployment.ts";
import { directoryOf } from "../directory/stub.ts";
import { afterChange, operatorOnly } from "./auth.ts";
import { addRoute, json, jsonBody, router, type RequestContext } from "./router.ts";

function agentId(c: RequestContext, name: string): string {
  const agent = c.get("deployment").config.agents.find((candidate) => isCalled(candidate, name));
  if (!agent) throw new SallyportError("unknown_agent", `There is no agent ${name}.`);
  return agent.id;
}

export const tokenRoutes = router();

addRoute(tokenRoutes, "post", "/api/tokens", {
  summary: "Create a token for an identity or for a pool's runners",
  middleware: operatorOnly,
  request: { body: jsonBody(tokenRequestSchema) },
  responses: { 201: json(createdTokenSchema, "The token, shown this once") },
  async handler(c) {
    const { expires_in_ms, agents, ...request } = c.req.valid("json");
    const now = Date.now();
    const token = `sp_${randomHex(32)}`;
    const info: TokenInfo = {
      id: `tok_${randomHex(6)}`,
      ...request,
      agents: agents?.map((name) => agentId(c, name)),
      created_by: c.get("caller").id,
      created_at: new Date(now).toISOString(),
      expires_at: expires_in_ms === undefined ? undefined : new Date(now + expires_in_ms).toISOString(),
    };
    await directoryOf(c.env).createToken({ hash: await sha256Hex(token), info });
    await afterChange(c, "token.created", `${info.id} for ${info.identity ?? `pool ${info.pool}`}`);
    return c.json({ ...info, token }, 201);
  },
});

addRoute(tokenRoutes, "get", "/api/tokens", {
  summary: "List the tokens that operators have created",
  middleware: operatorOnly,
  responses: { 200: json(tokenListSchema, "Oldest first") },
  handler: async (c) => c.json({ tokens: (await refreshDeployment(c.env)).people.tokens }, 200),
});

addRoute(tokenRoutes, "delete", "/api/tokens/{id}", {
  summary: "Revoke a token, which stops within 5 s",
  middleware: operatorOnly,
  responses: { 200: json(tokenInfoSchema, "The revoked token") },
  async handler(c) {
    const info = await directoryOf(c.env).revokeToken(c.req.param("id"));
    if (!info) throw new SallyportError("not_found", "There is no token with that id.");
    await afterChange(c, "token.revoked", info.id);
    return c.json(info, 200);
  },
});

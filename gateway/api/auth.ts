import type { MiddlewareHandler } from "hono";
import { SallyportError } from "#protocol/errors.ts";
import { currentDeployment } from "../directory/deployment.ts";
import type { Bearer } from "../directory/people.ts";
import { isAudited } from "../ledger/entries.ts";
import { audit } from "./audit.ts";
import { requireOperator } from "#protocol/policy/caller.ts";
import type { App, RequestContext } from "./router.ts";

export function bearerToken(c: RequestContext): string {
  const openClawToken = c.req.path === "/hooks/agent" ? c.req.header("x-openclaw-token") : undefined;
  const token = /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "")?.[1] ?? openClawToken;
  if (!token) throw new SallyportError("unauthorized", "This route needs a token.");
  return token;
}

export async function bearerOf(c: RequestContext): Promise<Bearer> {
  const bearer = await c.var.deployment.people.bearer(bearerToken(c));
  if (!bearer) throw new SallyportError("unauthorized", "The token is not valid.");
  return bearer;
}

export const auditRefusals: MiddlewareHandler<App> = async (c, next) => {
  await next();
  const { error } = c;
  if (error instanceof SallyportError && isAudited(error) && "caller" in c.var) {
    c.executionCtx.waitUntil(
      audit(c, c.var.caller, `refused.${error.code}`, `${c.req.method} ${c.req.path}: ${error.message}`),
    );
  }
};

export const authenticate: MiddlewareHandler<App> = async (c, next) => {
  const bearer = await bearerOf(c);
  if (bearer.kind !== "caller") throw new SallyportError("unauthorized", "A runner's token does not open the API.");
  c.set("caller", bearer.caller);
  await auditRefusals(c, next);
};

/** For a request that stays open, whose token may be revoked meanwhile. */
export async function isStillAuthorised(c: RequestContext): Promise<boolean> {
  const { people, revision } = await currentDeployment(c.env);
  return revision === c.var.deployment.revision || (await people.bearer(bearerToken(c))) !== undefined;
}

export const operatorOnly: MiddlewareHandler<App> = async (c, next) => {
  requireOperator(c.var.caller);
  await next();
};

import type { MiddlewareHandler } from "hono";
import { SallyportError } from "#protocol/errors.ts";
import { readsEverything, requireMayAct, requireOperator, type Caller } from "#protocol/policy/caller.ts";
import { currentDeployment, refreshDeployment, type Deployment } from "../directory/deployment.ts";
import type { Bearer } from "../directory/people.ts";
import { unlessUpgrading } from "../durable/builds.ts";
import { auditEntry, isAudited } from "../ledger/entries.ts";
import { ledgerOf } from "../ledger/stub.ts";
import { bearerFor, signedInWith } from "./console/sign-ins.ts";
import type { App, RequestContext } from "./router.ts";

/** These change nothing but the caller's own sign-in. */
const SIGN_IN_PATHS = ["/api/console/links", "/api/console/sign-out"];

export function bearerToken(c: RequestContext): string {
  const openClawToken = c.req.path === "/hooks/agent" ? c.req.header("x-openclaw-token") : undefined;
  const token = /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "")?.[1] ?? openClawToken;
  if (!token) throw new SallyportError("unauthorized", "This route needs a token.");
  return token;
}

/** The console sends its CSRF token in a token's place. */
async function findBearer(c: RequestContext, deployment: Deployment): Promise<Bearer | undefined> {
  const token = bearerToken(c);
  return (await deployment.people.bearer(token)) ?? bearerFor(deployment, (await signedInWith(c, token)) ?? "");
}

export async function bearerOf(c: RequestContext): Promise<Bearer> {
  const bearer = await findBearer(c, c.get("deployment"));
  if (!bearer) throw new SallyportError("unauthorized", "The token is not valid.");
  return bearer;
}

export const auditRefusals: MiddlewareHandler<App> = async (c, next) => {
  await next();
  const { error } = c;
  if (error instanceof SallyportError && isAudited(error) && "caller" in c.var) {
    c.executionCtx.waitUntil(
      audit(c, c.get("caller"), `refused.${error.code}`, `${c.req.method} ${c.req.path}: ${error.message}`),
    );
  }
};

function isRead(c: RequestContext): boolean {
  return c.req.method === "GET" || c.req.method === "HEAD";
}

export const authenticate: MiddlewareHandler<App> = async (c, next) => {
  const bearer = await bearerOf(c);
  if (bearer.kind !== "caller") throw new SallyportError("unauthorized", "A runner's token does not open the API.");
  c.set("caller", bearer.caller);
  await auditRefusals(c, () => {
    // By method, so that a route which is added later is closed to auditors from the start.
    if (!isRead(c) && !SIGN_IN_PATHS.includes(c.req.path)) requireMayAct(bearer.caller);
    return next();
  });
};

/** For a request that stays open, whose token may be revoked meanwhile, or whose caller may lose their role. */
export async function isStillAuthorised(c: RequestContext): Promise<boolean> {
  const deployment = await currentDeployment(c.env);
  // A sign-out changes no revision.
  const unchanged = deployment.revision === c.get("deployment").revision && !c.req.header("cookie");
  if (unchanged) return true;
  const bearer = await findBearer(c, deployment);
  return bearer?.kind === "caller" && (readsEverything(bearer.caller) || !readsEverything(c.get("caller")));
}

/** Guards an operators' route. Auditors may read it too, so a GET must change nothing and show no secret. */
export const operatorOnly: MiddlewareHandler<App> = async (c, next) => {
  if (!(isRead(c) && readsEverything(c.get("caller")))) requireOperator(c.get("caller"));
  await next();
};

/** For what may hold a secret, which auditors must not read. */
export const notForAuditors: MiddlewareHandler<App> = async (c, next) => {
  requireOperator(c.get("caller"));
  await next();
};

export function audit(c: RequestContext, who: Pick<Caller, "id">, action: string, detail: string): Promise<void> {
  return ledgerOf(c.env).take([auditEntry({ identity: who.id, action, detail }, Date.now())]);
}

/** Follows an operator's change to the directory: their next request sees it, and the audit log has it. */
export async function afterChange(c: RequestContext, action: string, detail: string): Promise<void> {
  await unlessUpgrading(refreshDeployment(c.env));
  await audit(c, c.get("caller"), action, detail);
}

import {
  loginHolderSchema,
  loginRequestSchema,
  oidcRedirectSchema,
  oidcStartSchema,
  signInLinkSchema,
  signInMethodsSchema,
  signInRequestSchema,
  signInSchema,
  type SignInRequest,
} from "#protocol/console.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import type { MiddlewareHandler } from "hono";
import { randomHex, sha256Hex } from "../../crypto.ts";
import { refreshDeployment } from "../../directory/deployment.ts";
import type { Person } from "../../directory/person-passes.ts";
import { directoryOf } from "../../directory/stub.ts";
import { MINUTE_MS } from "../../time.ts";
import { audit, bearerToken } from "../auth.ts";
import { limitBody } from "../body-limits.ts";
import { addRoute, json, jsonBody, router, type App, type RequestContext } from "../router.ts";
import { loginChannels } from "./login.ts";
import { finishOidc, providerName, startOidc } from "./oidc.ts";
import { pageRoutes } from "./page.ts";
import { bearerFor, endSignIn, startSignIn, type Holder } from "./sign-ins.ts";

const LINK_MS = 10 * MINUTE_MS;
const MAX_SIGN_IN_BYTES = 16 * 1024;

const LINK_GONE = "This link has been used, or has expired.";
const ASK_AGAIN = "Send `!login` in chat for another.";

/** For the routes that need no token. */
const fromConsoleOnly: MiddlewareHandler<App>[] = [
  limitBody(() => MAX_SIGN_IN_BYTES),
  async (c, next) => {
    if ((c.req.header("sec-fetch-site") ?? "same-origin") !== "same-origin") {
      throw new SallyportError("forbidden", "Only the console's own page may sign in.");
    }
    c.header("cache-control", "no-store");
    await next();
  },
];

/** The person whom a link from `!login` is for. They may have been enrolled only a moment ago. */
async function loginHolder(
  c: RequestContext,
  secret: string,
  use: "findPersonPass" | "takePersonPass",
): Promise<Person> {
  const person = await directoryOf(c.env)[use]("link", await sha256Hex(secret));
  if (!person) throw new SallyportError("expired", LINK_GONE, ASK_AGAIN);
  c.set("deployment", await refreshDeployment(c.env));
  return person;
}

async function holderFor(c: RequestContext, request: SignInRequest): Promise<Holder> {
  if ("token" in request) return sha256Hex(request.token);
  if ("login" in request) return loginHolder(c, request.login, "takePersonPass");
  if ("callback" in request) return finishOidc(c, request.browser_key, request.callback);
  const tokenHash = await directoryOf(c.env).takePass("link", await sha256Hex(request.link));
  if (tokenHash) return tokenHash;
  throw new SallyportError("expired", LINK_GONE, "`sallyport console` prints another.");
}

function callerFor(c: RequestContext, holder: Holder): Caller {
  const bearer = bearerFor(c.get("deployment"), holder);
  if (bearer?.kind === "caller") return bearer.caller;
  if (typeof holder !== "string") {
    throw new SallyportError("forbidden", `${holder.identity} may no longer sign in this way.`, "Ask an operator.");
  }
  const message = bearer ? "A runner's token does not open the console." : "The token is not valid.";
  throw new SallyportError("unauthorized", message, "An operator makes one with `sallyport tokens create`.");
}

function describeMethod(request: SignInRequest, holder: Holder): string {
  if (typeof holder === "string") return "token" in request ? "by token" : "by link";
  return "alias" in holder ? `by a link sent on ${holder.alias.channel}` : `by single sign-on at ${holder.issuer}`;
}

export const consoleRoutes = router();

consoleRoutes.route("/", pageRoutes);

addRoute(consoleRoutes, "post", "/api/console/links", {
  summary: "Make the secret of a link that signs one browser in to the console, as this token",
  responses: { 201: json(signInLinkSchema, "The link is `/#link=<secret>`") },
  async handler(c) {
    const token = bearerToken(c);
    // Or else a sign-in could renew itself for ever.
    if (!(await c.get("deployment").people.bearer(token))) {
      throw new SallyportError("forbidden", "A link is made with a token, not from the console.");
    }
    const secret = randomHex(20);
    const expiresAt = Date.now() + LINK_MS;
    const [hash, tokenHash] = await Promise.all([sha256Hex(secret), sha256Hex(token)]);
    await directoryOf(c.env).storePass({ kind: "link", hash, tokenHash, expiresAt });
    return c.json({ secret, expires_at: new Date(expiresAt).toISOString() }, 201);
  },
});

addRoute(consoleRoutes, "get", "/console/sign-in", {
  summary: "List the ways to sign in to the console that need no token",
  security: [],
  responses: { 200: json(signInMethodsSchema, "What the sign-in page offers") },
  handler(c) {
    const { oidc } = c.get("deployment").config;
    const chats = [...new Set(loginChannels(c.get("deployment")).map(({ kind }) => kind))];
    return c.json({ provider: oidc && providerName(oidc), chats }, 200);
  },
});

addRoute(consoleRoutes, "post", "/console/oidc", {
  summary: "Begin a sign-in at the OpenID Connect provider",
  security: [],
  middleware: fromConsoleOnly,
  request: { body: jsonBody(oidcStartSchema) },
  responses: { 200: json(oidcRedirectSchema, "Where the browser goes next") },
  handler: async (c) => c.json({ url: await startOidc(c, c.req.valid("json")) }, 200),
});

addRoute(consoleRoutes, "post", "/console/login-holder", {
  summary: "Read whom a link from `!login` would sign in, without using it up",
  security: [],
  middleware: fromConsoleOnly,
  request: { body: jsonBody(loginRequestSchema) },
  responses: { 200: json(loginHolderSchema, "Their identity") },
  async handler(c) {
    const { id, name } = callerFor(c, await loginHolder(c, c.req.valid("json").login, "findPersonPass"));
    return c.json({ id, name }, 200);
  },
});

addRoute(consoleRoutes, "post", "/console/sign-in", {
  summary: "Sign a browser in to the console",
  security: [],
  middleware: fromConsoleOnly,
  request: { body: jsonBody(signInRequestSchema) },
  responses: { 200: json(signInSchema, "One half of the sign-in. The other is a cookie") },
  async handler(c) {
    const request = c.req.valid("json");
    const holder = await holderFor(c, request);
    const caller = callerFor(c, holder);
    const csrf_token = await startSignIn(c, holder);
    await audit(c, caller, "console.signed_in", describeMethod(request, holder));
    return c.json({ csrf_token }, 200);
  },
});

addRoute(consoleRoutes, "post", "/api/console/sign-out", {
  summary: "End this browser's sign-in",
  responses: { 204: { description: "It stops within 5 s" } },
  async handler(c) {
    await endSignIn(c, bearerToken(c));
    return c.body(null, 204);
  },
});

/**
 * A sign-in has two halves, and a request needs both. One is an HttpOnly cookie, which script cannot read. The other is
 * the CSRF token, which only the console's origin holds. So neither another site, which can make a browser send the
 * cookie, nor a server on another port of this host, which receives it, can act as the user.
 */
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { randomHex, sha256Hex } from "../../crypto.ts";
import type { Deployment } from "../../directory/deployment.ts";
import type { Bearer } from "../../directory/people.ts";
import type { Person } from "../../directory/person-passes.ts";
import { CACHE_MS } from "../../directory/snapshot.ts";
import { directoryOf } from "../../directory/stub.ts";
import { DAY_MS, HOUR_MS } from "../../time.ts";
import type { RequestContext } from "../router.ts";

const TOKEN_SIGN_IN_MS = 7 * DAY_MS;
/** Short, since a platform is asked whether an enrolled person still belongs only when they write. */
const CHAT_SIGN_IN_MS = 12 * HOUR_MS;
const COOKIE_PATH = "/api";

/** What a sign-in stands for: a token, by its hash, or a person. */
export type Holder = string | Person;

/**
 * Holders by sign-in. All are dropped together, so that a sign-out reaches every isolate as a revocation does, and also
 * when the directory changes, which may have ended some.
 */
let recent = { since: 0, revision: 0, holders: new Map<string, Holder>() };

/** Browsers share cookies between ports, and one machine may host several gateways. */
function cookieName(c: RequestContext): string {
  return `sallyport${new URL(c.req.url).port}`;
}

function hashOf(cookie: string, csrfToken: string): Promise<string> {
  return sha256Hex(`${cookie}\n${csrfToken}`);
}

/** Whether the chat account or the provider that vouched for a person still speaks for their identity. */
function isVouchedFor({ config, people }: Deployment, person: Person): boolean {
  if ("issuer" in person) return config.oidc?.issuer === person.issuer;
  const channel = config.channels.find(({ id }) => id === person.alias.channel);
  const identity = people.holderOf(person.alias.channel, person.alias.id);
  if (!channel || channel.login === false || identity?.id !== person.identity) return false;
  return identity.source !== "enrolled" || identity.groups.some((group) => group === channel.enrol?.group);
}

/** Who the holder is now. Roles and groups are never stored with a sign-in. */
export function bearerFor(deployment: Deployment, holder: Holder): Bearer | undefined {
  if (typeof holder === "string") return deployment.people.bearerByHash(holder);
  const caller = deployment.people.identity(holder.identity);
  return caller && isVouchedFor(deployment, holder) ? { kind: "caller", caller } : undefined;
}

function lifetimeOf({ config }: Deployment, holder: Holder): number {
  if (typeof holder === "string") return TOKEN_SIGN_IN_MS;
  return "issuer" in holder && config.oidc ? config.oidc.sign_in_ms : CHAT_SIGN_IN_MS;
}

/** Sets the cookie, and gives the CSRF token. */
export async function startSignIn(c: RequestContext, holder: Holder): Promise<string> {
  const [cookie, csrfToken] = [randomHex(32), randomHex(32)];
  const hash = await hashOf(cookie, csrfToken);
  const lifetimeMs = lifetimeOf(c.get("deployment"), holder);
  const pass = { kind: "sign_in" as const, hash, expiresAt: Date.now() + lifetimeMs };
  if (typeof holder === "string") await directoryOf(c.env).storePass({ ...pass, tokenHash: holder });
  else await directoryOf(c.env).storePersonPass({ ...pass, person: holder });
  setCookie(c, cookieName(c), cookie, {
    httpOnly: true,
    sameSite: "Strict",
    // Behind a proxy that ends TLS, only the browser knows the scheme.
    secure: (c.req.header("origin") ?? c.req.url).startsWith("https:"),
    path: COOKIE_PATH,
    maxAge: Math.ceil(lifetimeMs / 1000),
  });
  return csrfToken;
}

export async function signedInWith(c: RequestContext, csrfToken: string): Promise<Holder | undefined> {
  const cookie = getCookie(c, cookieName(c));
  if (!cookie) return undefined;
  const hash = await hashOf(cookie, csrfToken);
  const { revision } = c.get("deployment");
  if (Date.now() - recent.since >= CACHE_MS || revision > recent.revision)
    recent = { since: Date.now(), revision, holders: new Map() };
  const { holders } = recent;
  const directory = directoryOf(c.env);
  const holder =
    holders.get(hash) ??
    (await directory.findPass("sign_in", hash)) ??
    (await directory.findPersonPass("sign_in", hash));
  if (holder) holders.set(hash, holder);
  return holder;
}

export async function endSignIn(c: RequestContext, csrfToken: string): Promise<void> {
  const hash = await hashOf(deleteCookie(c, cookieName(c), { path: COOKIE_PATH }) ?? "", csrfToken);
  const directory = directoryOf(c.env);
  if (!(await directory.takePass("sign_in", hash))) await directory.takePersonPass("sign_in", hash);
  recent.holders.delete(hash);
}

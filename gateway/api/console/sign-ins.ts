/**
 * A sign-in has two halves, and a request needs both. One is an HttpOnly cookie, which script cannot read. The other is
 * the CSRF token, which only the console's origin holds. So neither another site, which can make a browser send the
 * cookie, nor a server on another port of this host, which receives it, can act as the user.
 */
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { randomHex, sha256Hex } from "../../crypto.ts";
import { CACHE_MS } from "../../directory/snapshot.ts";
import { directoryOf } from "../../directory/stub.ts";
import { DAY_MS } from "../../time.ts";
import type { RequestContext } from "../router.ts";

const SIGN_IN_MS = 7 * DAY_MS;
const COOKIE_PATH = "/api";

/** Token hashes by sign-in, all dropped together, so that a sign-out reaches every isolate as a revocation does. */
let recent = { since: 0, tokenHashes: new Map<string, string>() };

/** Browsers share cookies between ports, and one machine may host several gateways. */
function cookieName(c: RequestContext): string {
  return `sallyport${new URL(c.req.url).port}`;
}

function hashOf(cookie: string, csrfToken: string): Promise<string> {
  return sha256Hex(`${cookie}\n${csrfToken}`);
}

/** Sets the cookie, and gives the CSRF token. */
export async function startSignIn(c: RequestContext, tokenHash: string): Promise<string> {
  const [cookie, csrfToken] = [randomHex(32), randomHex(32)];
  const hash = await hashOf(cookie, csrfToken);
  await directoryOf(c.env).storePass({ kind: "sign_in", hash, tokenHash, expiresAt: Date.now() + SIGN_IN_MS });
  setCookie(c, cookieName(c), cookie, {
    httpOnly: true,
    sameSite: "Strict",
    // Behind a proxy that ends TLS, only the browser knows the scheme.
    secure: (c.req.header("origin") ?? c.req.url).startsWith("https:"),
    path: COOKIE_PATH,
    maxAge: SIGN_IN_MS / 1000,
  });
  return csrfToken;
}

/** The hash of the token with which this browser signed in. */
export async function signedInWith(c: RequestContext, csrfToken: string): Promise<string | undefined> {
  const cookie = getCookie(c, cookieName(c));
  if (!cookie) return undefined;
  const hash = await hashOf(cookie, csrfToken);
  if (Date.now() - recent.since >= CACHE_MS) recent = { since: Date.now(), tokenHashes: new Map() };
  const { tokenHashes } = recent;
  const tokenHash = tokenHashes.get(hash) ?? (await directoryOf(c.env).findPass("sign_in", hash));
  if (tokenHash) tokenHashes.set(hash, tokenHash);
  return tokenHash;
}

export async function endSignIn(c: RequestContext, csrfToken: string): Promise<void> {
  const hash = await hashOf(deleteCookie(c, cookieName(c), { path: COOKIE_PATH }) ?? "", csrfToken);
  await directoryOf(c.env).takePass("sign_in", hash);
  recent.tokenHashes.delete(hash);
}

/**
 * Single sign-on. The provider sends the browser back to the console's page, which passes the answer on in a request of
 * its own. So no cookie has to cross sites, and the gateway redirects nobody anywhere.
 *
 * Nothing is stored for a sign-in that is under way. Its state is signed together with a key that only the page has, and
 * the nonce and the PKCE verifier are derived from both.
 */
import type { OidcConfig } from "#protocol/config/oidc.ts";
import { CALLBACK_PATH, type OidcStart } from "#protocol/console.ts";
import type { Check } from "#protocol/diagnostics.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import { sameSecret } from "../../channels/webhook.ts";
import { randomHex } from "../../crypto.ts";
import { refreshDeployment } from "../../directory/deployment.ts";
import type { Person } from "../../directory/person-passes.ts";
import { directoryOf } from "../../directory/stub.ts";
import { settle } from "../../durable/rpc.ts";
import { secretsOf } from "../../env.ts";
import { log } from "../../log.ts";
import { duration, MINUTE_MS } from "../../time.ts";
import { audit } from "../auth.ts";
import { originOf, type RequestContext } from "../router.ts";
import { readAccount, type Reading } from "./claims.ts";
import { authorizationUrl, discover, redeem, type Attempt } from "./provider.ts";

const ATTEMPT_MS = 15 * MINUTE_MS;

export function providerName({ name, issuer }: OidcConfig): string {
  return name ?? new URL(issuer).host;
}

function providerOf(c: RequestContext): { config: OidcConfig; secret: string } {
  const config = c.get("deployment").config.oidc;
  if (!config) throw new SallyportError("not_found", "This gateway has no single sign-on.");
  const secret = secretsOf(c.env)(config.client_secret_env)?.trim();
  if (secret) return { config, secret };
  const fix = "An operator sets it, and then restarts the gateway or runs `sallyport deploy`.";
  throw new SallyportError("not_configured", `The gateway does not have ${config.client_secret_env}.`, fix);
}

/** The browser must come back to the origin that holds its key. Behind a proxy, only the browser knows that origin. */
function redirectUriOf(c: RequestContext): string {
  const { origin } = new URL(originOf(c));
  const used = c.req.header("origin") ?? origin;
  if (used !== origin && c.get("deployment").config.gateway.public_url) {
    throw new SallyportError("conflict", "Single sign-on does not work at this address.", `Open ${origin} instead.`);
  }
  return used + CALLBACK_PATH;
}

async function attemptFor(c: RequestContext, browserKey: string, expiresAt: string, random: string): Promise<Attempt> {
  const derive = (use: string): Promise<string> =>
    c.get("deployment").signer.sign("oidc", JSON.stringify([use, browserKey, expiresAt, random]));
  return {
    redirectUri: redirectUriOf(c),
    state: `${expiresAt}.${random}.${await derive("state")}`,
    nonce: await derive("nonce"),
    verifier: await derive("verifier"),
  };
}

/** Gives the provider's address for the browser to go to. */
export async function startOidc(c: RequestContext, request: OidcStart): Promise<string> {
  const attempt = await attemptFor(c, request.browser_key, String(Date.now() + ATTEMPT_MS), randomHex(16));
  return authorizationUrl(providerOf(c).config, attempt, request.choose_account);
}

async function resumeAttempt(c: RequestContext, browserKey: string, state: string): Promise<Attempt> {
  const [expiresAt = "", random = ""] = state.split(".");
  const attempt = await attemptFor(c, browserKey, expiresAt, random);
  if (!(await sameSecret(state, attempt.state))) {
    throw new SallyportError("unauthorized", "This sign-in was not begun in this browser.", "Sign in again from here.");
  }
  if (Number(expiresAt) <= Date.now()) {
    throw new SallyportError("expired", `This sign-in took more than ${duration(ATTEMPT_MS)}.`, "Sign in again.");
  }
  return attempt;
}

/** Gives the account's identity, or throws why it has none. */
async function identityOf(c: RequestContext, { account, shown, whyNot }: Reading): Promise<string> {
  const recognised = await directoryOf(c.env).recogniseAccount(account);
  c.set("deployment", await refreshDeployment(c.env));
  if (!recognised.identity) {
    const fix = "Ask an operator to let you in, or use another account.";
    throw new SallyportError("forbidden", `${shown} may not sign in here. ${whyNot}`, fix);
  }
  const { identity, first } = recognised;
  const action = identity.source === "oidc" ? "identity.enrolled" : "identity.linked";
  if (first) await audit(c, identity, action, `${shown}, the account ${account.subject} at ${account.issuer}`);
  if (!identity.disabled) return identity.id;
  throw new SallyportError("forbidden", `The identity ${identity.id} is disabled.`, "An operator can enable it.");
}

export async function finishOidc(c: RequestContext, browserKey: string, query: string): Promise<Person> {
  const { config, secret } = providerOf(c);
  const callback = new URLSearchParams(query);
  const attempt = await resumeAttempt(c, browserKey, callback.get("state") ?? "");
  const reading = await redeem(config, secret, attempt, callback)
    .then((vouched) => readAccount(config, vouched))
    .catch((error: unknown) => {
      log("warn", "single sign-on failed", { error: messageOf(error) });
      throw error;
    });
  const admitted = await settle(() => identityOf(c, reading));
  if ("value" in admitted) return { identity: admitted.value, issuer: config.issuer };
  const detail = `The account ${reading.account.subject} at ${config.issuer}: ${admitted.refusal.message}`;
  await audit(c, { id: "unknown" }, "refused.sign_in", detail);
  throw SallyportError.from(admitted.refusal);
}

/** For `doctor`. Whether the provider takes the client's secret shows only when somebody signs in. */
export async function checkOidc(c: RequestContext): Promise<Check[]> {
  const config = c.get("deployment").config.oidc;
  if (!config) return [];
  const subject = "single sign-on";
  const found = await settle(() => discover(config));
  if ("refusal" in found)
    return [{ subject, status: "error", message: found.refusal.message, fix: found.refusal.hint }];
  const redirectUri = new URL(CALLBACK_PATH, originOf(c)).href;
  return [
    { subject, status: "ok", message: `${config.issuer} answers. It must allow the redirect URI ${redirectUri}.` },
  ];
}

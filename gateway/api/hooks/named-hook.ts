/** `POST /hooks/{name}`: verify, filter, store the run, and only then acknowledge. */
import type { Hook } from "#protocol/config/hooks.ts";
import { SallyportError } from "#protocol/errors.ts";
import { verifyHub } from "../../channels/signatures.ts";
import { bodyText, sameSecret } from "../../channels/webhook.ts";
import { sha256Hex } from "../../crypto.ts";
import { requireConfig } from "../../directory/deployment.ts";
import { secretsOf } from "../../env.ts";
import { standardWebhook } from "../../standard-webhook.ts";
import { submitRun, type Entrance } from "../../submit.ts";
import { clip } from "../../text.ts";
import { DAY_MS } from "../../time.ts";
import { entranceOf, type RequestContext } from "../router.ts";
import { answerWake } from "./paperclip.ts";
import { fill, jsonTextOf, parsePayload, passes, valuesAt } from "./payload.ts";

/** A way to check who sent a webhook, from its raw bytes. An unset secret matches nothing. */
interface Scheme {
  verify(headers: Headers, body: Uint8Array, secret: string): Promise<boolean> | boolean;
  /** The header that stays the same when the sender tries again. Without one, the body tells a repeat. */
  idHeader?: string;
}

const SCHEMES: Record<NonNullable<Hook["signature"]>, Scheme> = {
  standard: {
    idHeader: "webhook-id",
    verify(headers, body, secret) {
      try {
        standardWebhook(secret).verify(body, Object.fromEntries(headers), { jsonParse: false });
        return true;
      } catch {
        return false;
      }
    },
  },
  // GitHub signs the body alone, so whoever has seen a request could send it again under any delivery id.
  github: { verify: verifyHub },
  bearer: {
    idHeader: "idempotency-key",
    verify: (headers, _body, secret) =>
      sameSecret(/^Bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1], secret),
  },
};

function schemeOf({ signature, paperclip }: Hook): Scheme {
  return SCHEMES[signature ?? (paperclip ? "bearer" : "standard")];
}

const MAX_SESSION_CHARS = 256;
/** A signature that covers no time never goes stale, so its body is remembered for longer than its secret will last. */
const UNDATED_SIGNATURE_MS = 10 * 365 * DAY_MS;

function hookOf(c: RequestContext): Hook {
  requireConfig(c.get("deployment"));
  const { config } = c.get("deployment");
  const hook = config.hooks.find(({ id }) => id === c.req.param("name")?.toLowerCase());
  if (!hook) throw new SallyportError("not_found", "There is no such hook.");
  return hook;
}

async function verifiedBody(c: RequestContext, hook: Hook): Promise<string> {
  const body = new Uint8Array(await c.req.arrayBuffer());
  const secret = secretsOf(c.env)(hook.secret_env);
  if (secret && (await schemeOf(hook).verify(c.req.raw.headers, body, secret))) return bodyText(body);
  throw new SallyportError("bad_signature", "The request's signature or secret is wrong, stale or not configured.");
}

function isWanted(c: RequestContext, hook: Hook, payload: unknown): boolean {
  const event = hook.signature === "github" ? c.req.header("x-github-event") : valuesAt(payload, "type")[0];
  if (hook.signature === "github" && event === "ping") return false;
  return (hook.events?.some((name) => name === event) ?? true) && passes(hook.filter ?? {}, payload);
}

async function entranceFor(c: RequestContext, hook: Hook, body: string): Promise<Entrance> {
  const caller = c.get("deployment").people.identity(hook.identity);
  c.set("caller", caller ?? { id: hook.identity, role: "member", groups: [] });
  if (!caller) throw new SallyportError("forbidden", "This hook's identity is disabled.");
  const source = `hook:${hook.id}`;
  const { idHeader } = schemeOf(hook);
  const id = idHeader ? c.req.header(idHeader) : await sha256Hex(body);
  const keyLastsMs = idHeader ? undefined : UNDATED_SIGNATURE_MS;
  return { ...entranceOf(c, source), idempotencyKey: id ? `${source}:${id}` : undefined, keyLastsMs };
}

export async function namedHook(c: RequestContext): Promise<Response> {
  const hook = hookOf(c);
  const text = jsonTextOf(await verifiedBody(c, hook));
  const payload = parsePayload(text);
  // A sender takes any other status for a failure, and tries again or gives the hook up.
  if (!isWanted(c, hook, payload)) return c.json({ ok: true, skipped: true });
  const entrance = await entranceFor(c, hook, text);
  if (hook.paperclip) return answerWake(c, entrance, hook, hook.paperclip, payload);
  const session = hook.session && clip(fill(hook.session, payload), MAX_SESSION_CHARS);
  const { id } = await submitRun(entrance, {
    agent: hook.agent,
    message: hook.message === undefined ? text : fill(hook.message, payload),
    session: session || undefined,
    deliver: hook.deliver,
  });
  return c.json({ ok: true, runId: id });
}

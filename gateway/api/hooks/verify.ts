/** Checks who sent a webhook, from its raw bytes. An unset secret matches nothing. */
import type { Hook } from "#protocol/config/hooks.ts";
import { verifyHub } from "../../channels/signatures.ts";
import { sameSecret } from "../../channels/webhook.ts";
import { standardWebhook } from "../../standard-webhook.ts";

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

export function schemeOf({ signature, paperclip }: Hook): Scheme {
  return SCHEMES[signature ?? (paperclip ? "bearer" : "standard")];
}

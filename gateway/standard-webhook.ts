import { Webhook } from "standardwebhooks";

/** A secret is base64 after `whsec_`, as the standard has it. Any other is the key as it stands. */
export function standardWebhook(secret: string): Webhook {
  return new Webhook(secret, secret.startsWith("whsec_") ? undefined : { format: "raw" });
}

export function signedHeaders(secret: string, id: string, body: string): Record<string, string> {
  const now = new Date();
  return {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
    "webhook-signature": standardWebhook(secret).sign(id, now, body),
  };
}

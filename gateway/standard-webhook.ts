import { Webhook } from "standardwebhooks";

/** A secret is base64 after `whsec_`, as the standard has it. Any other is the key as it stands. */
export function standardWebhook(secret: string): Webhook {
  return new Webhook(secret, secret.startsWith("whsec_") ? undefined : { format: "raw" });
}

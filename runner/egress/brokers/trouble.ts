/** What a provider's answer says about why an agent waits or fails, which many programs keep to themselves. */
import type { IncomingMessage } from "node:http";
import type { Credentials } from "./credentials.ts";

export interface Trouble {
  /** Nothing will change until the key does. Any other trouble may pass by itself. */
  keyRefused: boolean;
  message: string;
}

const UNAVAILABLE = new Set([500, 502, 503, 504, 529]);

export function troubleIn(
  { statusCode = 0 }: IncomingMessage,
  host: string,
  { name, credentials }: { name: string; credentials: Credentials },
): Trouble | undefined {
  const told = (what: string, keyRefused = false): Trouble => ({
    keyRefused,
    message: `${host} ${what} (HTTP ${statusCode}).`,
  });
  if (statusCode === 429) return told("is limiting requests");
  if (UNAVAILABLE.has(statusCode)) return told("is unavailable");
  if (statusCode !== 401 && statusCode !== 403) return undefined;
  const key = credentials.variables.join(" and ");
  return told(key ? `refused the key in the runner's ${key}` : `refused a request with no key from ${name}`, true);
}

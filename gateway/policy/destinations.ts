import type { DeliveryGrant } from "#protocol/config/access.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { Delivery } from "#protocol/run.ts";
import type { ChatAddress } from "../channels/channel.ts";

export interface ChatDestination extends ChatAddress {
  channel: string;
}

export interface CallbackDestination {
  url: string;
  secret_env: string;
}

export type Destination = ChatDestination | CallbackDestination;

export function grantedDestination(grants: DeliveryGrant[], wanted: Delivery): Destination {
  for (const grant of grants) {
    if ("url" in grant) {
      if ("url" in wanted && new URL(wanted.url).href === new URL(grant.url).href) return grant;
    } else if ("channel" in wanted && wanted.channel === grant.channel && (grant.chat ?? wanted.chat) === wanted.chat) {
      return wanted;
    }
  }
  throw new SallyportError(
    "forbidden",
    `You may not have answers delivered to ${describeDestination(wanted)}.`,
    "An operator can add it to `allowed_deliveries` in your routing rule.",
  );
}

/** Safe to show: a callback's path and query may hold a credential, and so may a chat's context. */
export function describeDestination(destination: Delivery): string {
  if ("url" in destination) return new URL(destination.url).origin;
  return [destination.channel, destination.chat, destination.thread].filter(Boolean).join(":");
}

import type { DeliveryGrant } from "#protocol/config/access.ts";
import { SallyportError } from "#protocol/errors.ts";
import { findGrant } from "#protocol/policy/routing.ts";
import type { Delivery } from "#protocol/run.ts";
import type { ChatAddress } from "../channels/channel.ts";

export interface ChatDestination extends ChatAddress {
  channel: string;
}

export interface PaperclipIssue {
  companyId: string;
  agentId: string;
  issueId: string;
  /** Paperclip's run, not ours. */
  runId: string;
  /** Whether a run that succeeds marks the issue as done. */
  closes: boolean;
}

export interface CallbackDestination {
  url: string;
  secret_env: string;
  /** Set where `url` is a Paperclip server and the secret its key. */
  paperclip?: PaperclipIssue;
}

export type Destination = ChatDestination | CallbackDestination;

export function grantedDestination(grants: DeliveryGrant[], wanted: Delivery): Destination {
  const grant = findGrant(grants, wanted);
  if (grant && "url" in grant) return grant;
  if (grant && "channel" in wanted) return wanted;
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

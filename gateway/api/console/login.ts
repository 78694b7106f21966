/**
 * `!login`: a one-time link to the console, by direct message. The link goes straight to the platform and not through
 * the outbox, so that nothing but its hash is ever stored. If it is lost on the way, its sender asks again.
 */
import type { ChannelConfig } from "#protocol/config/channels.ts";
import { LOGIN_FRAGMENT } from "#protocol/console.ts";
import { messageOf } from "#protocol/errors.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import type { Channel, ChatAddress, InboundMessage, SendOutcome } from "../../channels/channel.ts";
import { PlatformError } from "../../channels/http.ts";
import { newLoginSecret, withoutLoginSecrets } from "../../channels/login-secrets.ts";
import { sha256Hex } from "../../crypto.ts";
import type { Deployment } from "../../directory/deployment.ts";
import { LOGIN_LINK_MS } from "../../directory/person-passes.ts";
import { directoryOf } from "../../directory/stub.ts";
import { settle } from "../../durable/rpc.ts";
import { log } from "../../log.ts";
import { inlineCode } from "../../text.ts";
import { backoffMs, duration } from "../../time.ts";
import { audit } from "../auth.ts";
import { originOf, type RequestContext } from "../router.ts";
import { tellChat } from "../senders.ts";

/** Cloudflare ends a request's work 30 s after its answer. */
const RETRY_FOR_MS = 12_000;

const NO_DIRECT_MESSAGES = "There are no direct messages here, so I cannot send you a sign-in link.";
const TURNED_OFF = "Sign-in links are turned off for this channel.";

function hasDirectMessages(channel: Channel | undefined): boolean {
  return channel?.directChat !== undefined || channel?.privateChat !== undefined;
}

/** The channels on which `!login` sends a link. */
export function loginChannels({ config, channels }: Deployment): ChannelConfig[] {
  return config.channels.filter(({ id, login }) => login !== false && hasDirectMessages(channels.get(id)));
}

/** The message's own address, if nobody but its sender reads that. */
async function privateAddress(channel: Channel, { sender, address, direct }: InboundMessage): Promise<ChatAddress> {
  if (direct && !channel.privateChat) return address;
  const chat = await (channel.privateChat?.(sender.id, address.chat) ?? channel.directChat?.(sender.id));
  if (chat === undefined) throw new Error("The channel has no direct messages");
  return channel.privateChat && chat === address.chat ? address : { chat };
}

async function sendWithRetries(channel: Channel, to: ChatAddress, markdown: string): Promise<SendOutcome> {
  const [part] = channel.render({ markdown, attachments: [] });
  const context = { key: crypto.randomUUID(), tone: "alert" as const, open: () => Promise.resolve(undefined) };
  const until = Date.now() + RETRY_FOR_MS;
  for (let failures = 0; ; failures++) {
    const outcome = await channel.send(to, part, context);
    if (outcome.kind !== "retry") return outcome;
    const waitMs = outcome.afterMs ?? backoffMs(failures, 500);
    if (Date.now() + waitMs > until) return outcome;
    await scheduler.wait(waitMs);
  }
}

interface Login {
  channelId: string;
  channel: Channel;
  caller: Caller;
  message: InboundMessage;
  secret: string;
}

/** Gives what is left to say in the chat where the link was asked for. */
async function sendLink(c: RequestContext, login: Login): Promise<string | undefined> {
  const { channelId, channel, caller, message, secret } = login;
  const markdown =
    `This link signs you in to the console as ${inlineCode(caller.id)}. ` +
    `It works once, within ${duration(LOGIN_LINK_MS)}. Give it to nobody.\n\n<${originOf(c)}/${LOGIN_FRAGMENT}${secret}>`;
  let to: ChatAddress | undefined;
  let outcome: SendOutcome;
  try {
    to = await privateAddress(channel, message);
    outcome = await sendWithRetries(channel, to, markdown);
  } catch (error) {
    if (!(error instanceof PlatformError)) throw error;
    outcome = { kind: "failed", reason: error.message };
  }
  if (outcome.kind === "sent" || outcome.kind === "unknown") {
    await audit(c, caller, "console.link_sent", `to ${message.sender.id} on ${channelId}`);
    if (outcome.kind === "unknown") return "If no sign-in link has reached you by direct message, send `!login` again.";
    return to === message.address ? undefined : "I have sent you a sign-in link by direct message.";
  }
  const reason = withoutLoginSecrets(outcome.reason);
  await directoryOf(c.env).takePersonPass("link", await sha256Hex(secret));
  await audit(c, caller, "console.link_not_sent", `to ${message.sender.id} on ${channelId}: ${reason}`);
  const advice = message.direct ? "Send `!login` again." : "Open a direct chat with me, and send `!login` there.";
  return `I could not send you a sign-in link (${inlineCode(reason)}). ${advice}`;
}

export async function loginFromChat(
  c: RequestContext,
  channelId: string,
  caller: Caller,
  message: InboundMessage,
): Promise<void> {
  const tell = (markdown: string): Promise<boolean> =>
    tellChat(c, { channel: channelId, ...message.address }, caller.id, message.key, markdown);
  const channel = c.get("deployment").channels.get(channelId);
  if (!channel || !loginChannels(c.get("deployment")).some(({ id }) => id === channelId)) {
    await tell(hasDirectMessages(channel) ? TURNED_OFF : NO_DIRECT_MESSAGES);
    return;
  }
  const secret = newLoginSecret();
  const [messageKey, hash] = await Promise.all([sha256Hex(`${channelId} ${message.key}`), sha256Hex(secret)]);
  const person = { identity: caller.id, alias: { channel: channelId, id: message.sender.id } };
  const opened = await settle(() => directoryOf(c.env).openLogin(messageKey, hash, person));
  if ("refusal" in opened) {
    const { code, message: why } = opened.refusal;
    if (await tell(why)) await audit(c, caller, `refused.${code}`, `!login on ${channelId}: ${why}`);
  } else if (opened.value) {
    // Platforms wait only seconds for their acknowledgement.
    c.executionCtx.waitUntil(
      sendLink(c, { channelId, channel, caller, message, secret })
        .then((rest) => rest !== undefined && tell(rest))
        .catch((error: unknown) => log("error", "!login failed", { error: withoutLoginSecrets(messageOf(error)) })),
    );
  }
}

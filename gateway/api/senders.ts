/** Who a chat sender is, and the two ways in for one whom the config does not name: enrolment and pairing. */
import type { IdentityInfo, PairingAnswer } from "#protocol/directory.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import type { InboundMessage } from "../channels/channel.ts";
import { chatKey } from "../conversation/ids.ts";
import { sha256Hex } from "../crypto.ts";
import { refreshDeployment } from "../directory/deployment.ts";
import { PAIRING_MS } from "../directory/pairings.ts";
import { directoryOf } from "../directory/stub.ts";
import { log } from "../log.ts";
import type { ChatDestination } from "../model/destination.ts";
import { conversationOf } from "../objects/stub.ts";
import { duration } from "../time.ts";
import { audit } from "./auth.ts";
import { originOf, type RequestContext } from "./router.ts";

/** Where characters are lost, a digest keeps two senders from getting one name. */
async function nameFor(channel: string, sender: string): Promise<string> {
  const plain = `${channel}-${sender}`.toLowerCase();
  const name = plain.replace(/[^a-z0-9._-]+/g, "-").slice(0, 55);
  return name === plain ? name : `${name}-${(await sha256Hex(sender)).slice(0, 8)}`;
}

export async function identifySender(
  c: RequestContext,
  channel: string,
  sender: InboundMessage["sender"],
): Promise<Caller | undefined> {
  const { people, config, channels } = c.var.deployment;
  const holder = people.holderOf(channel, sender.id);
  if (holder && holder.source !== "enrolled") return people.identity(holder.id);
  // Membership is checked on every message, so someone who has left the organisation is unknown again.
  const enrol = config.channels.find(({ id }) => id === channel)?.enrol;
  const { organisation } = sender;
  if (!enrol || !organisation || organisation.toLowerCase() !== enrol.organisation.toLowerCase()) return undefined;
  // If the platform cannot say, this throws, and the platform sends the message again.
  if ((await channels.get(channel)?.isFullMember?.(sender.id, organisation)) === false) return undefined;
  if (!holder?.groups.includes(enrol.group)) {
    await directoryOf(c.env).enrol(
      holder?.id ?? (await nameFor(channel, sender.id)),
      { channel, id: sender.id },
      enrol.group,
    );
    c.set("deployment", await refreshDeployment(c.env));
  }
  const latest = c.var.deployment.people;
  return latest.identity(latest.holderOf(channel, sender.id)?.id ?? "");
}

/** Says something in a chat, once for each key. Gives whether this was the time. */
export async function tellChat(
  c: RequestContext,
  chat: ChatDestination,
  identity: string,
  key: string,
  markdown: string,
): Promise<boolean> {
  const conversation = await chatKey(chat);
  const author = { conversation, identity, origin: originOf(c), limits: c.var.deployment.config.limits };
  return conversationOf(c.env, conversation).tell(author, chat, key, markdown);
}

/** Gives whether they are answered. */
export async function meetStranger(c: RequestContext, chat: ChatDestination, sender: string): Promise<boolean> {
  const { people, config } = c.var.deployment;
  // This line is how an operator learns the id to put in an alias.
  log("info", "ignored an unknown sender", { channel: chat.channel, sender });
  const invited = config.channels.find(({ id }) => id === chat.channel)?.pairing;
  if (!invited || people.holderOf(chat.channel, sender)?.disabled) return false;
  const pairing = await directoryOf(c.env).openPairing({
    sender,
    chat,
    suggestedId: await nameFor(chat.channel, sender),
  });
  if (!pairing) return false;
  const { code } = pairing;
  const markdown =
    `I don't know you yet. Give an operator this pairing code within ${duration(PAIRING_MS)}: \`${code}\`\n\n` +
    `They can accept it with \`!pair ${code}\` or \`sallyport identities pair ${code}\`.`;
  return tellChat(c, pairing.chat, "unknown", `pairing:${code}`, markdown);
}

export async function acceptPairing(
  c: RequestContext,
  operator: Caller,
  code: string,
  answer: PairingAnswer,
): Promise<IdentityInfo> {
  const { identity, chat } = await directoryOf(c.env).acceptPairing(code, answer);
  await refreshDeployment(c.env);
  await audit(c, operator, "identity.paired", `${identity.id} on ${chat.channel}`);
  await tellChat(
    c,
    chat,
    identity.id,
    `paired:${code}`,
    `You are paired as \`${identity.id}\`. Send your message again, or \`!help\`.`,
  );
  return identity;
}

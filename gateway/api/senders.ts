/** Pairing: the way in for a chat's sender whom neither the config nor their platform vouches for. */
import type { IdentityInfo, PairingAnswer } from "#protocol/directory.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import { idFor } from "../admission/identify.ts";
import { chatKey } from "../conversation/ids.ts";
import { refreshDeployment } from "../directory/deployment.ts";
import { PAIRING_MS } from "../directory/pairings.ts";
import { directoryOf } from "../directory/stub.ts";
import { unlessUpgrading } from "../durable/builds.ts";
import { log } from "../log.ts";
import type { ChatDestination } from "../model/destination.ts";
import { conversationOf } from "../objects/stub.ts";
import { duration } from "../time.ts";
import { audit } from "./auth.ts";
import { originOf, type RequestContext } from "./router.ts";

/** Says something in a chat, once for each key. Gives whether this was the time. */
export async function tellChat(
  c: RequestContext,
  chat: ChatDestination,
  identity: string,
  key: string,
  markdown: string,
): Promise<boolean> {
  const conversation = await chatKey(chat);
  const author = { conversation, identity, origin: originOf(c), limits: c.get("deployment").config.limits };
  return conversationOf(c.env, conversation).tell(author, chat, key, markdown);
}

/** Gives whether they are answered. */
export async function meetStranger(c: RequestContext, chat: ChatDestination, sender: string): Promise<boolean> {
  const { people, config } = c.get("deployment");
  // This line is how an operator learns the id to put in an alias.
  log("info", "ignored an unknown sender", { channel: chat.channel, sender });
  const invited = config.channels.find(({ id }) => id === chat.channel)?.pairing;
  if (!invited || people.holderOf(chat.channel, sender)?.disabled) return false;
  const pairing = await directoryOf(c.env).openPairing({
    sender,
    chat,
    suggestedId: await idFor(chat.channel, sender),
  });
  if (!pairing) return false;
  const { code } = pairing;
  const operators = people.identities.filter(({ role, disabled }) => role === "operator" && !disabled);
  const isFirst = operators.length === 1 && !operators[0]?.aliases.some(({ channel }) => channel === chat.channel);
  const markdown =
    `I don't know you yet. Give an operator this pairing code within ${duration(PAIRING_MS)}: \`${code}\`\n\n` +
    (isFirst
      ? `If you are the operator, give it to \`sallyport channels setup ${chat.channel}\` when that asks, or add \`--pair ${code}\`. ` +
        `Anyone else is let in with \`sallyport identities pair ${code}\`.`
      : `They can accept it with \`!pair ${code}\` or \`sallyport identities pair ${code}\`.`);
  return tellChat(c, pairing.chat, "unknown", `pairing:${code}`, markdown);
}

export async function acceptPairing(
  c: RequestContext,
  operator: Caller,
  code: string,
  answer: PairingAnswer,
): Promise<IdentityInfo> {
  const { identity, chat } = await directoryOf(c.env).acceptPairing(code, answer);
  await unlessUpgrading(refreshDeployment(c.env));
  await audit(c, operator, "identity.paired", `${identity.id} on ${chat.channel}`);
  const welcome = `You are paired as \`${identity.id}\`. Send your message again, or \`!help\`.`;
  await unlessUpgrading(tellChat(c, chat, identity.id, `paired:${code}`, welcome));
  return identity;
}

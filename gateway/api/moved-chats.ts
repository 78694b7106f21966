/** Keeps a chat in its conversation when its platform gives it a new id. */
import type { InboundMessage, Received } from "../channels/channel.ts";
import { chatKey } from "../conversation/ids.ts";
import { firstIdOf } from "../directory/moved-chats.ts";
import { CACHE_MS } from "../directory/snapshot.ts";
import { directoryOf } from "../directory/stub.ts";
import { conversationOf } from "../objects/stub.ts";
import type { RequestContext } from "./router.ts";

/** Anyone can add a bot to a group, so only the move of a chat that has something to lose is stored. */
async function noteMove(
  c: RequestContext,
  channel: string,
  { from, to }: NonNullable<Received["move"]>,
): Promise<void> {
  const { routing, budgets } = c.get("deployment").config;
  const isNamed = [...routing, ...budgets].some(({ chat }) => chat === from);
  if (!isNamed && !(await conversationOf(c.env, await chatKey({ channel, chat: from })).isInUse())) return;
  await directoryOf(c.env).moveChat({ channel, id: to, firstId: from });
  // The platform holds the chat's next message back until this one is acknowledged. By then every Worker knows.
  await scheduler.wait(CACHE_MS);
}

/** Stores a move that the platform reports, and gives what was received with each chat under its first id. */
export async function followMoves(c: RequestContext, channel: string, received: Received): Promise<Received> {
  if (received.move) await noteMove(c, channel, received.move);
  function renamed(message: InboundMessage): InboundMessage {
    const { address } = message;
    const chat = firstIdOf(c.get("deployment").movedChats, { channel, chat: address.chat });
    if (chat === undefined) return message;
    return { ...message, address: { ...address, chat, context: { ...address.context, moved_to: address.chat } } };
  }
  return { ...received, messages: received.messages.map(renamed), overheard: received.overheard?.map(renamed) };
}

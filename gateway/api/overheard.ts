import type { OverheardMessage } from "../channels/channel.ts";
import { chatKey } from "../conversation/ids.ts";
import { conversationOf } from "../objects/stub.ts";
import type { RequestContext } from "./router.ts";

/** Asks a message's conversation whether it counts. Nobody is enrolled, as most of them are people talking to each other. */
export async function isForAgent(c: RequestContext, channel: string, message: OverheardMessage): Promise<boolean> {
  const identityOf = (id: string): string | undefined => c.get("deployment").people.holderOf(channel, id)?.id;
  const identity = identityOf(message.sender.id);
  if (identity === undefined && message.onlyContinues) return false;
  const mentioned = (message.mentions ?? []).flatMap((id) => identityOf(id) ?? []);
  const conversation = await chatKey({ channel, ...message.address });
  return conversationOf(c.env, conversation).overhear({ message, identity, mentioned });
}

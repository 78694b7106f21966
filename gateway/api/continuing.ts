/** Sends a caller's message to a conversation that exists, through the same admission as every other request. */
import type { ConversationMessage } from "#protocol/conversation.ts";
import type { RunView } from "../model/run.ts";
import type { ApiCaller } from "../objects/conversation.ts";
import { conversationOf } from "../objects/stub.ts";
import { submitRun } from "../submit.ts";
import { entranceOf, originOf, type RequestContext } from "./router.ts";

export function apiCallerOf(c: RequestContext): ApiCaller {
  return { caller: c.get("caller"), revision: c.get("deployment").revision, origin: originOf(c) };
}

/** `id` is the conversation's, or that of a run in it. Gives the message's own run. */
export async function sendToConversation(c: RequestContext, id: string, sent: ConversationMessage): Promise<RunView> {
  const { agent, queue, ...said } = sent;
  const { request, ...addressee } = await conversationOf(c.env, id).nextAddressee(apiCallerOf(c), { agent, queue });
  const entrance = entranceOf(c, "api");
  // Several people share a chat's conversation, and each has keys of their own.
  const idempotencyKey = entrance.idempotencyKey && JSON.stringify([entrance.caller.id, entrance.idempotencyKey]);
  return submitRun({ ...entrance, ...addressee, idempotencyKey, sent }, { ...request, ...said });
}

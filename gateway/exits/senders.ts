import type { Sender } from "../conversation/outbox/deliver.ts";
import type { OutboxMessage } from "../conversation/outbox/queue.ts";
import type { ConversationStore } from "../conversation/schema.ts";
import type { Deployment } from "../directory/deployment.ts";
import { secretsOf, type Env } from "../env.ts";
import { callbackSender } from "./callback.ts";
import { chatSender } from "./chat.ts";
import { paperclipSender, type PaperclipDestination } from "./paperclip.ts";

/** Chooses the exit for a message. It gives none for a channel that has left the config. */
export function senderFor(
  store: ConversationStore,
  env: Env,
  { signer, channels }: Deployment,
  message: OutboxMessage,
): Sender | undefined {
  const { to } = message;
  if ("paperclip" in to) return paperclipSender(store.db, secretsOf(env), signer, message, to as PaperclipDestination);
  if ("url" in to) return callbackSender(store.db, secretsOf(env), signer, message, to);
  const channel = channels.get(to.channel);
  return channel && chatSender(env, signer, channel, message, to);
}

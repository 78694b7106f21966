/** Chat platforms' webhooks: verify, identify, store, and only then acknowledge. */
import { pairingAnswerSchema } from "#protocol/directory.ts";
import { SallyportError } from "#protocol/errors.ts";
import { mayOperate, type Caller } from "#protocol/policy/caller.ts";
import { identifySender } from "../admission/identify.ts";
import type { InboundMessage, Received } from "../channels/channel.ts";
import type { PullEvent } from "../channels/pulls.ts";
import { parseCommand } from "../conversation/commands/commands.ts";
import { chatKey, repositoryKey } from "../conversation/ids.ts";
import { requireConfig } from "../directory/deployment.ts";
import { settle } from "../durable/rpc.ts";
import { conversationOf } from "../objects/stub.ts";
import { loginFromChat } from "./console/login.ts";
import { followMoves } from "./moved-chats.ts";
import { isForAgent } from "./overheard.ts";
import { originOf, router, type RequestContext } from "./router.ts";
import { acceptPairing, meetStranger, tellChat } from "./senders.ts";

/** Gives the answer to an operator's well-formed `!pair`, and nothing for any other message. */
async function pairFromChat(c: RequestContext, caller: Caller, text: string): Promise<string | undefined> {
  const command = mayOperate(caller) ? parseCommand(text) : undefined;
  if (command?.name !== "!pair") return undefined;
  const [code, identity, ...groups] = command.rest.split(/\s+/);
  const answer = pairingAnswerSchema.safeParse({ identity, groups }).data;
  if (!code || !answer) return undefined;
  const result = await settle(() => acceptPairing(c, caller, code, answer));
  return "value" in result ? `Paired as \`${result.value.id}\`.` : result.refusal.message;
}

/** Gives whether the repository's object takes it. */
async function toRepository(
  c: RequestContext,
  channel: string,
  event: PullEvent,
  isMessage: boolean,
): Promise<boolean> {
  const conversation = await repositoryKey(event.repo.url);
  const { revision } = c.get("deployment");
  return conversationOf(c.env, conversation).takePullEvent({ conversation, channel, event, revision, isMessage });
}

/** Gives whether the sender will hear from us. */
async function takeMessage(c: RequestContext, channel: string, message: InboundMessage): Promise<boolean> {
  const chat = { channel, ...message.address };
  const { caller, deployment } = await identifySender(c.env, c.get("deployment"), channel, message.sender);
  c.set("deployment", deployment);
  if (!caller) return message.album?.addressed !== false && meetStranger(c, chat, message.sender.id);
  if (parseCommand(message.text)?.name === "!login") {
    await loginFromChat(c, channel, caller, message);
    return true;
  }
  const paired = await pairFromChat(c, caller, message.text);
  if (paired) return tellChat(c, chat, caller.id, message.key, paired);
  if (message.remark && (await toRepository(c, channel, message.remark, true))) return true;
  const conversation = await chatKey(chat);
  const { revision } = c.get("deployment");
  await conversationOf(c.env, conversation).receive({
    conversation,
    channel,
    caller,
    origin: originOf(c),
    revision,
    message,
  });
  return true;
}

/** Stores what came by webhook or by socket, and gives the acknowledgement. */
export async function takeReceived(c: RequestContext, id: string, received: Received): Promise<Response> {
  const {
    messages,
    overheard = [],
    order = [],
    deliveryFailures = [],
    pullEvents = [],
    ack,
    ackIfIgnored,
  } = await followMoves(c, id, received);
  // A key that names no conversation is refused: another program may send from the same account.
  for (const { key, reason } of deliveryFailures)
    await settle(() => conversationOf(c.env, key).bounce(id, key, reason));
  if (c.get("deployment").config.agents.some((agent) => agent.max_follow_ups !== undefined))
    for (const event of pullEvents) await toRepository(c, id, event, false);
  let answered = false;
  for (const message of [...overheard, ...messages].sort((a, b) => order.indexOf(a.key) - order.indexOf(b.key))) {
    if (overheard.includes(message) && !(await isForAgent(c, id, message))) continue;
    answered = (await takeMessage(c, id, message)) || answered;
  }
  return answered ? ack : (ackIfIgnored ?? ack);
}

export const webhookRoutes = router();

webhookRoutes.all("/channels/:id/*", async (c) => {
  const deployment = c.get("deployment");
  const id = c.req.param("id");
  const channel = deployment.channels.get(id);
  requireConfig(deployment);
  if (!channel) throw new SallyportError("not_found", "There is no such channel.");
  const { pathname, search } = new URL(c.req.url);
  const received = await channel.receive({
    method: c.req.method,
    // Some platforms sign the URL, and they know only the public one.
    url: new URL(originOf(c) + pathname + search),
    path: pathname.replace(/^\/channels\/[^/]+/, ""),
    headers: c.req.raw.headers,
    body: new Uint8Array(await c.req.arrayBuffer()),
  });
  return takeReceived(c, id, received);
});

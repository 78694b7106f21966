/** Chat platforms' webhooks: verify, identify, store, and only then acknowledge. */
import { SallyportError } from "#protocol/errors.ts";
import type { InboundMessage } from "../channels/channel.ts";
import { chatKey } from "../conversation/ids.ts";
import { log } from "../log.ts";
import { conversationOf } from "../objects.ts";
import { originOf, router, type RequestContext } from "./router.ts";

async function admit(c: RequestContext, channel: string, message: InboundMessage): Promise<void> {
  const { people, revision } = c.var.deployment;
  const caller = people.sender(channel, message.sender.id);
  // The log line is how an operator learns the id to put in an alias.
  if (!caller) return log("info", "ignored an unknown sender", { channel, sender: message.sender.id });
  const conversation = await chatKey({ channel, ...message.address });
  await conversationOf(c.env, conversation).receive({
    conversation,
    channel,
    caller,
    origin: originOf(c),
    revision,
    message,
  });
}

export const webhookRoutes = router();

webhookRoutes.all("/channels/:id/*", async (c) => {
  const { deployment } = c.var;
  const id = c.req.param("id");
  const channel = deployment.channels.get(id);
  // A platform tries a 503 again, so nothing is lost between a first deploy and its config.
  if (deployment.configVersion === 0) throw new SallyportError("not_configured", "This gateway has no config yet.");
  if (!channel) throw new SallyportError("not_found", "There is no such channel.");
  const { pathname, search } = new URL(c.req.url);
  const { messages, ack } = await channel.receive({
    method: c.req.method,
    // Some platforms sign the URL, and they know only the public one.
    url: new URL(originOf(c) + pathname + search),
    path: pathname.replace(/^\/channels\/[^/]+/, ""),
    headers: c.req.raw.headers,
    body: new Uint8Array(await c.req.arrayBuffer()),
  });
  for (const message of messages) await admit(c, id, message);
  return ack;
});

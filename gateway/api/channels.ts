/** Setting a channel up. It happens here, because only the gateway is sure to hold the platform's credentials. */
import {
  channelSetupRequestSchema,
  channelSetupSchema,
  channelTestRequestSchema,
  channelTestSchema,
  type ChannelSetup,
  type ChannelTest,
} from "#protocol/channels.ts";
import { usesSocket, type ChannelConfig } from "#protocol/config/channels.ts";
import { SallyportError } from "#protocol/errors.ts";
import { PlatformError } from "../channels/http.ts";
import type { Platform } from "../channels/channel.ts";
import { createChannel } from "../channels/registry.ts";
import { chatKey } from "../conversation/ids.ts";
import { secretsOf } from "../env.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { ChatDestination } from "../model/destination.ts";
import { conversationOf } from "../objects/stub.ts";
import { describeDestination } from "../text.ts";
import { audit, operatorOnly } from "./auth.ts";
import { addRoute, json, jsonBody, originOf, router, type RequestContext } from "./router.ts";
import { socketState } from "./sockets.ts";

/** Long enough for a host's next try at its socket, and for a message's first few. */
const WAIT_MS = 15_000;
const POLL_MS = 100;

/** Asks until there is an answer, or the wait is over. */
async function waitFor<T>(find: () => Promise<T | undefined>): Promise<T | undefined> {
  for (const until = Date.now() + WAIT_MS; Date.now() < until; await scheduler.wait(POLL_MS)) {
    const found = await find();
    if (found) return found;
  }
  return undefined;
}

function channelConfig(c: RequestContext, wanted: string): ChannelConfig {
  const { channels } = c.get("deployment").config;
  const config = channels.find(({ id }) => id === wanted.toLowerCase());
  if (config) return config;
  const known = channels.map(({ id }) => id).join(", ") || "none";
  throw new SallyportError("not_found", `There is no such channel. The gateway's channels: ${known}.`);
}

/** Goes on after a failed check: a manifest is needed before there are any credentials. */
async function setUp(platform: Platform, url: string): Promise<ChannelSetup> {
  const check = await platform.check();
  if (!check.ok) check.detail += ". If you have changed a secret since the gateway started, restart or deploy it.";
  try {
    return { ...check, webhook_url: url, ...(await platform.setup(url)) };
  } catch (error) {
    if (!(error instanceof PlatformError)) throw error;
    const detail = check.ok ? `${check.detail}, but could not be set up: ${error.message}` : check.detail;
    return { ok: false, detail, webhook_url: url, done: [], todo: [] };
  }
}

/** Puts a test message in the chat's outbox, and waits a while for what becomes of it. */
async function sendTest(c: RequestContext, chat: ChatDestination): Promise<ChannelTest> {
  const { caller, deployment } = c.var;
  const key = await chatKey(chat);
  const conversation = conversationOf(c.env, key);
  const author = { conversation: key, identity: caller.id, origin: originOf(c), limits: deployment.config.limits };
  const id = await conversation.postTestMessage(author, chat);
  await audit(c, caller, "channel.tested", describeDestination(chat));
  const outcome = await waitFor<ChannelTest>(async () => {
    const state = await conversation.testMessageState(id);
    if (state !== "undelivered") return state === "sent" ? { state } : undefined;
    // Only the ledger keeps the reason, and it hears of a failure a moment later.
    const { items } = await ledgerOf(c.env).deliveries({ limit: 50 });
    const failure = items.find((delivery) => delivery.id.startsWith(id));
    return failure && { state: failure.state, reason: failure.reason };
  });
  return outcome ?? { state: "pending" };
}

export const channelRoutes = router();

addRoute(channelRoutes, "post", "/api/channels/{id}/setup", {
  summary: "Check a channel's credentials, and register its webhook or say how to",
  middleware: operatorOnly,
  request: { body: jsonBody(channelSetupRequestSchema) },
  responses: { 200: json(channelSetupSchema, "What was done, and what is left") },
  async handler(c) {
    const config = channelConfig(c, c.req.param("id"));
    const platform = createChannel(config, secretsOf(c.env));
    const origin = c.req.valid("json").public_url ?? originOf(c);
    const result = await setUp(platform, `${origin}/channels/${config.id}`);
    const { id, kind, pairing } = config;
    // The host may have only just started, or been freed of a webhook.
    if (usesSocket(config) && result.ok) await waitFor(async () => (await socketState(c.env, id)).connected);
    const socket = usesSocket(config) ? await socketState(c.env, id) : undefined;
    return c.json({ ...result, channel: { kind, pairing, socket, direct_chats: "directChat" in platform } }, 200);
  },
});

addRoute(channelRoutes, "post", "/api/channels/{id}/test", {
  summary: "Send a test message through the outbox, to a chat or to a person",
  middleware: operatorOnly,
  request: { body: jsonBody(channelTestRequestSchema) },
  responses: { 200: json(channelTestSchema, "What became of it within 15 s") },
  async handler(c) {
    const config = channelConfig(c, c.req.param("id"));
    const to = c.req.valid("json");
    try {
      const chat = "chat" in to ? to.chat : await createChannel(config, secretsOf(c.env)).directChat?.(to.person);
      if (!chat) throw new SallyportError("invalid_request", `${config.id} cannot open a direct chat. Name a chat.`);
      return c.json(await sendTest(c, { channel: config.id, chat }), 200);
    } catch (error) {
      if (!(error instanceof PlatformError)) throw error;
      return c.json({ state: "failed" as const, reason: error.message }, 200);
    }
  },
});

/** The routes of messages that have not arrived, each as a whole. */
import { z } from "@hono/zod-openapi";
import {
  outboxListSchema,
  replayRequestSchema,
  triedSchema,
  undeliveredSchema,
  type Tried,
  type Undelivered,
} from "#protocol/delivery.ts";
import { noSuchMessage } from "../conversation/outbox/undelivered.ts";
import { conversationKeyIn } from "../durable/rpc.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { ListedMessage } from "../ledger/undelivered.ts";
import { conversationOf } from "../objects/stub.ts";
import { backoffMs } from "../time.ts";
import { audit, operatorOnly } from "./auth.ts";
import { addRoute, json, jsonBody, router, type RequestContext } from "./router.ts";
import { pageQuery } from "./runs.ts";

/** With backoff from 50 ms, these take about six seconds. */
const LOOKS = 7;

const params = z.object({ id: z.string().regex(/^dlv_[0-9a-f]{44}$/, "must be a message's id from /api/outbox") });

async function find(c: RequestContext, id: string): Promise<Undelivered | undefined> {
  return (await conversationOf(c.env, id).undelivered([id]))[0];
}

async function describeAll(c: RequestContext, listed: ListedMessage[]): Promise<Undelivered[]> {
  const ids = listed.map(({ id }) => id);
  const answers = [...Map.groupBy(ids, conversationKeyIn)].map(([key, own]) =>
    conversationOf(c.env, key).undelivered(own),
  );
  const found = new Map((await Promise.all(answers)).flat().map((message) => [message.id, message]));
  return listed.flatMap(({ id, failure }) => {
    const message = found.get(id);
    if (message?.state !== "failed" || message.reason || !failure) return message ?? [];
    return { ...message, state: failure.state, reason: failure.reason, tried_at: failure.at };
  });
}

/** Waits a little for the try that has just begun. */
async function outcomeOf(c: RequestContext, id: string): Promise<Tried> {
  for (let looks = 0; ; looks++) {
    await scheduler.wait(backoffMs(looks, 50));
    const message = await find(c, id);
    if (message?.state !== "sending" || looks === LOOKS - 1) return { state: message?.state ?? "sent", message };
  }
}

export const outboxRoutes = router();

addRoute(outboxRoutes, "get", "/api/outbox", {
  summary: "List the messages that are being retried, have failed, or may not have arrived",
  middleware: operatorOnly,
  request: { query: pageQuery },
  responses: { 200: json(outboxListSchema, "The latest to run into trouble first") },
  async handler(c) {
    const { items, nextCursor } = await ledgerOf(c.env).undelivered(c.req.valid("query"));
    return c.json({ messages: await describeAll(c, items), next_cursor: nextCursor }, 200);
  },
});

addRoute(outboxRoutes, "get", "/api/outbox/{id}", {
  summary: "Read how a message stands. One that has arrived is not found",
  middleware: operatorOnly,
  request: { params },
  responses: { 200: json(undeliveredSchema, "The message") },
  async handler(c) {
    const message = await find(c, c.req.valid("param").id);
    if (!message) throw noSuchMessage();
    return c.json(message, 200);
  },
});

addRoute(outboxRoutes, "post", "/api/outbox/{id}/retry", {
  summary: "Try a message now, and not at its next time",
  middleware: operatorOnly,
  request: { params },
  responses: { 200: json(triedSchema, "What the try came to") },
  async handler(c) {
    const { id } = c.req.valid("param");
    await conversationOf(c.env, id).remedy(id, "retry");
    await audit(c, c.get("caller"), "delivery.retried", id);
    return c.json(await outcomeOf(c, id), 200);
  },
});

addRoute(outboxRoutes, "post", "/api/outbox/{id}/replay", {
  summary: "Send the missing parts of a message again, in order, without running its job again",
  middleware: operatorOnly,
  request: { params, body: { ...jsonBody(replayRequestSchema), required: false } },
  responses: { 200: json(triedSchema, "What the replay came to") },
  async handler(c) {
    const { id } = c.req.valid("param");
    await conversationOf(c.env, id).remedy(id, c.req.valid("json").even_if_unknown ? "replay_unknown" : "replay");
    await audit(c, c.get("caller"), "delivery.replayed", id);
    return c.json(await outcomeOf(c, id), 200);
  },
});

addRoute(outboxRoutes, "delete", "/api/outbox/{id}", {
  summary: "Dismiss a message that failed, without sending it",
  middleware: operatorOnly,
  request: { params },
  responses: { 200: json(z.object({ ok: z.literal(true) }), "It is no longer kept") },
  async handler(c) {
    const { id } = c.req.valid("param");
    await conversationOf(c.env, id).remedy(id, "dismiss");
    await audit(c, c.get("caller"), "delivery.dismissed", id);
    return c.json({ ok: true as const }, 200);
  },
});

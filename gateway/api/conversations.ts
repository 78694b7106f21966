/** The routes of conversations: listing and reading them, beginning one, and going on with one. */
import { z } from "@hono/zod-openapi";
import {
  conversationListSchema,
  conversationMessageSchema,
  conversationSchema,
  newConversationSchema,
  sentMessageSchema,
  stoppedSchema,
  undoneSchema,
  type SentMessage,
} from "#protocol/conversation.ts";
import { SallyportError } from "#protocol/errors.ts";
import { Bucket } from "../artifacts/bucket.ts";
import { randomHex, sha256Hex } from "../crypto.ts";
import { unlessUpgrading } from "../durable/builds.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { RunView } from "../model/run.ts";
import { conversationOf } from "../objects/stub.ts";
import { submitRun } from "../submit.ts";
import { apiCallerOf, sendToConversation } from "./continuing.ts";
import { addRoute, entranceOf, json, jsonBody, router } from "./router.ts";
import { keyHeader, pageQuery, shownRun } from "./runs.ts";

const SESSION_NAME_BYTES = 8;

const onlyRun = z.object({ run_id: z.string().max(128).optional().describe("Refuse, unless it is this run") });

function sent({ id, conversation = "" }: RunView, takenBy?: string): SentMessage {
  return { conversation, delivered: takenBy ? "steered" : "queued", run_id: takenBy ?? id, message_id: id };
}

export const conversationRoutes = router();

addRoute(conversationRoutes, "get", "/api/conversations", {
  summary: "List the conversations in which you have spoken, by their last message",
  request: {
    query: pageQuery.extend({ all: z.stringbool().optional().describe("Everyone's, for an operator or an auditor") }),
  },
  responses: { 200: json(conversationListSchema, "A page of conversations") },
  async handler(c) {
    const { items, nextCursor } = await ledgerOf(c.env).conversations(c.get("caller"), c.req.valid("query"));
    return c.json({ conversations: items, next_cursor: nextCursor }, 200);
  },
});

addRoute(conversationRoutes, "post", "/api/conversations", {
  summary: "Begin a conversation, in a new session",
  request: { body: jsonBody(newConversationSchema), headers: keyHeader },
  responses: { 202: json(sentMessageSchema, "Its first message is stored") },
  async handler(c) {
    const entrance = entranceOf(c, "api");
    // A repeated request must find the same session.
    const name = entrance.idempotencyKey ? await sha256Hex(entrance.idempotencyKey) : randomHex(SESSION_NAME_BYTES);
    const session = `conversation-${name.slice(0, 2 * SESSION_NAME_BYTES)}`;
    return c.json(sent(await submitRun(entrance, { ...c.req.valid("json"), session })), 202);
  },
});

addRoute(conversationRoutes, "get", "/api/conversations/{id}", {
  summary: "Read a conversation, with its latest runs in order and what you may do in it",
  request: {
    query: pageQuery.extend({
      cursor: z
        .string()
        .regex(/^\d{1,15}$/, "is not a next_cursor")
        .optional(),
    }),
  },
  responses: { 200: json(conversationSchema, "The conversation") },
  async handler(c) {
    const view = await conversationOf(c.env, c.req.param("id")).describe(apiCallerOf(c), c.req.valid("query"));
    return c.json({ ...view, runs: await Promise.all(view.runs.map((run) => shownRun(c, run))) }, 200);
  },
});

addRoute(conversationRoutes, "post", "/api/conversations/{id}/messages", {
  summary: "Steer the run at work, or else start the next turn. A chat is shown the message and its answer",
  request: { body: jsonBody(conversationMessageSchema), headers: keyHeader },
  responses: { 202: json(sentMessageSchema, "The message is stored") },
  async handler(c) {
    const message = await sendToConversation(c, c.req.param("id"), c.req.valid("json"));
    const joined = await unlessUpgrading(conversationOf(c.env, message.id).runTaking(message.id));
    return c.json(sent(message, joined), 202);
  },
});

addRoute(conversationRoutes, "post", "/api/conversations/{id}/stop", {
  summary: "Stop the run that you may steer, or else your earliest",
  request: { query: onlyRun },
  responses: { 200: json(stoppedSchema, "The run, which ends once its runner has confirmed the stop") },
  async handler(c) {
    const conversation = conversationOf(c.env, c.req.param("id"));
    return c.json(await conversation.stopTurn(apiCallerOf(c), c.req.valid("query").run_id), 200);
  },
});

addRoute(conversationRoutes, "post", "/api/conversations/{id}/undo", {
  summary: "Take the session back to before the last turn that was saved",
  request: { query: onlyRun },
  responses: { 200: json(undoneSchema, "The run that was undone") },
  async handler(c) {
    const conversation = conversationOf(c.env, c.req.param("id"));
    return c.json(await conversation.undoTurn(apiCallerOf(c), c.req.valid("query").run_id), 200);
  },
});

addRoute(conversationRoutes, "get", "/api/conversations/{id}/changes", {
  summary: "Read the session's changes to its repository, as of the last turn that was saved",
  responses: {
    200: {
      description: "A patch, which is empty if there are none",
      content: { "text/x-diff": { schema: z.string() } },
    },
  },
  async handler(c) {
    const key = await conversationOf(c.env, c.req.param("id")).patchKey(apiCallerOf(c));
    const patch = key === undefined ? undefined : await new Bucket(c.env).get(key);
    if (key !== undefined && !patch) throw new SallyportError("conflict", "The session has just moved on. Ask again.");
    return new Response(patch?.body ?? "", {
      headers: { "content-type": "text/x-diff; charset=utf-8", "x-content-type-options": "nosniff" },
    });
  },
});

/** The routes that talk to a run while it is at work: a message for its agent, and an answer to its question. */
import { questionEventSchema } from "#protocol/events.ts";
import {
  answerRequestSchema,
  messageRequestSchema,
  messageResultSchema,
  type MessageResult,
} from "#protocol/message.ts";
import { unlessUpgrading } from "../durable/builds.ts";
import { conversationOf } from "../objects/stub.ts";
import { submitRun } from "../submit.ts";
import { addRoute, entranceOf, json, jsonBody, router } from "./router.ts";
import { keyHeader } from "./runs.ts";

export const messageRoutes = router();

addRoute(messageRoutes, "post", "/api/runs/{id}/messages", {
  summary: "Send a message to a run's agent while it is at work, or else as its next turn",
  request: { body: jsonBody(messageRequestSchema), headers: keyHeader },
  responses: { 202: json(messageResultSchema, "The message is stored") },
  async handler(c) {
    const { id } = c.req.param();
    const conversation = conversationOf(c.env, id);
    const { request, ...addressee } = await conversation.addressee(c.get("caller"), id);
    const message = await submitRun({ ...entranceOf(c, "api"), ...addressee }, { ...request, ...c.req.valid("json") });
    const result: MessageResult = (await unlessUpgrading(conversation.joins(message.id, id)))
      ? { delivered: "steered", run_id: id, message_id: message.id }
      : { delivered: "queued", run_id: message.id, message_id: message.id };
    return c.json(result, 202);
  },
});

addRoute(messageRoutes, "post", "/api/runs/{id}/questions/{code}", {
  summary: "Answer what a run's agent has asked",
  request: { body: jsonBody(answerRequestSchema) },
  responses: { 200: json(questionEventSchema, "The answered question") },
  async handler(c) {
    const { id, code } = c.req.param();
    return c.json(await conversationOf(c.env, id).reply(c.get("caller"), id, code, c.req.valid("json").answer), 200);
  },
});

/** A task is a run of the agent in the path. Nobody, not even an operator, reaches another's this way. */
import { z } from "zod";
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { hasEnded, type RequestFile } from "#protocol/run.ts";
import { sha256Hex } from "../../crypto.ts";
import type { ApiRun } from "../../model/run.ts";
import { conversationOf } from "../../objects/stub.ts";
import { submitRun, textAndFiles } from "../../submit.ts";
import { waitForEnd } from "../following.ts";
import { entranceOf, type RequestContext } from "../router.ts";
import { shownRun } from "../runs.ts";
import { SESSION_PREFIX } from "./dialects.ts";
import { RpcError } from "./rpc.ts";

const label = z.string().max(255).optional();

const partSchema = z.object({
  text: z.string().optional(),
  data: z.unknown().optional(),
  file: z.object({ bytes: z.string().optional(), name: label, mimeType: label }).optional(),
  raw: z.string().optional(),
  filename: label,
  mediaType: label,
});

export const sendSchema = z.object({
  message: z.object({
    messageId: z.string().min(1).max(1024),
    contextId: z.string().max(200).nullish(),
    taskId: z.string().max(256).nullish(),
    parts: z.array(partSchema).min(1),
  }),
  configuration: z.object({ blocking: z.boolean().nullish(), returnImmediately: z.boolean().nullish() }).nullish(),
});
type SentMessage = z.infer<typeof sendSchema>["message"];

/** Reads a part of either version. */
function read({ text, data, file, raw, filename, mediaType }: z.infer<typeof partSchema>): string | RequestFile {
  if (text !== undefined) return text;
  if (data !== undefined) return JSON.stringify(data);
  const bytes = raw ?? file?.bytes;
  if (bytes === undefined) {
    throw new RpcError(
      "CONTENT_TYPE_NOT_SUPPORTED",
      "A part must hold text, data or a file's bytes. The gateway fetches no URL.",
    );
  }
  // Protobuf's JSON allows the URL-safe alphabet too.
  const data_base64 = bytes.replaceAll("-", "+").replaceAll("_", "/");
  return { name: filename || file?.name || "file", type: mediaType ?? file?.mimeType, data_base64 };
}

/** CoWork gives a call 15 s. */
const CANCEL_WAIT_MS = 10_000;

export async function findTask(c: RequestContext, agent: GatewayAgent, id: string): Promise<ApiRun> {
  const view = await conversationOf(c.env, id).read({ ...c.get("caller"), role: "member", agents: [agent.id] }, id);
  return shownRun(c, view);
}

export async function startTask(c: RequestContext, agent: GatewayAgent, sent: SentMessage): Promise<ApiRun> {
  if (sent.taskId) {
    await findTask(c, agent, sent.taskId);
    throw new RpcError(
      "UNSUPPORTED_OPERATION",
      "A task takes one message. Send the next with its contextId and no taskId.",
    );
  }
  const { text, files } = textAndFiles(sent.parts.map(read));
  // A message that is sent again must find its context again, so a new context is named after the message.
  const key = await sha256Hex(JSON.stringify([agent.id, sent.messageId, text]));
  const session = SESSION_PREFIX + (sent.contextId || key.slice(0, 32));
  const entrance = { ...entranceOf(c, "a2a"), idempotencyKey: key };
  return shownRun(c, await submitRun(entrance, { message: text, files, agent: agent.id, session }));
}

/** Waits a while for the runner to confirm, since clients expect to be given a cancelled task. */
export async function cancelTask(c: RequestContext, task: ApiRun): Promise<ApiRun> {
  if (hasEnded(task.status)) return task;
  const asked = await conversationOf(c.env, task.id).cancel(c.get("caller"), task.id);
  return shownRun(c, (await Promise.race([waitForEnd(c, task.id), scheduler.wait(CANCEL_WAIT_MS)])) ?? asked);
}

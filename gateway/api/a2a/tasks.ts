/** A task is a run of the agent in the path. Nobody, not even an operator, reaches another's this way. */
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { hasEnded } from "#protocol/run.ts";
import { sha256Hex } from "../../crypto.ts";
import type { ApiRun } from "../../model/run.ts";
import { conversationOf } from "../../objects/stub.ts";
import { submitRun } from "../../submit.ts";
import { waitForEnd } from "../following.ts";
import { entranceOf, type RequestContext } from "../router.ts";
import { shownRun } from "../runs.ts";
import { SESSION_PREFIX } from "./dialects.ts";
import { contentOf, type SentMessage } from "./message.ts";
import { RpcError } from "./rpc.ts";

/** CoWork gives a call 15 s. */
const CANCEL_WAIT_MS = 10_000;

export async function findTask(c: RequestContext, agent: GatewayAgent, id: string): Promise<ApiRun> {
  const view = await conversationOf(c.env, id).read({ ...c.var.caller, role: "member", agents: [agent.id] }, id);
  return shownRun(c, view);
}

export async function startTask(c: RequestContext, agent: GatewayAgent, sent: SentMessage): Promise<ApiRun> {
  if (sent.taskId) {
    await findTask(c, agent, sent.taskId);
    throw new RpcError("unsupported", "A task takes one message. Send the next with its contextId and no taskId.");
  }
  const content = contentOf(sent);
  // A message that is sent again must find its context again, so a new context is named after the message.
  const key = await sha256Hex(JSON.stringify([agent.id, sent.messageId, content.message]));
  const session = SESSION_PREFIX + (sent.contextId || key.slice(0, 32));
  const entrance = { ...entranceOf(c, "a2a"), idempotencyKey: key };
  return shownRun(c, await submitRun(entrance, { ...content, agent: agent.id, session }));
}

/** Waits a while for the runner to confirm, since clients expect to be given a cancelled task. */
export async function cancelTask(c: RequestContext, task: ApiRun): Promise<ApiRun> {
  if (hasEnded(task.status)) return task;
  const asked = await conversationOf(c.env, task.id).cancel(c.var.caller, task.id);
  return shownRun(c, (await Promise.race([waitForEnd(c, task.id), scheduler.wait(CANCEL_WAIT_MS)])) ?? asked);
}

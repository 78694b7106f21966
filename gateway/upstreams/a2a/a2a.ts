/** A remote A2A agent. A session is its `contextId`; a task is followed by polling, which survives a restart. */
import { A2A_ERROR_CODE } from "@a2a-js/sdk/errors";
import { clip } from "../../text.ts";
import { lookAgain } from "../observing.ts";
import { upstreamError } from "../responses.ts";
import { base64Of, beforeSending } from "../sending.ts";
import type { Call, Handle, Step, Upstream } from "../upstream.ts";
import { replyOf, textOf } from "./parts.ts";
import { askForNoTask, findEndpoint, resultOf, rpc, type Agent, type RpcEndpoint } from "./rpc.ts";
import { DIALECTS, sentSchema, taskSchema, type Task } from "./wire.ts";

const FAILURES = new Map([
  ["failed", "The task failed"],
  ["rejected", "The agent rejected the task"],
  ["canceled", "The task was cancelled at the agent"],
  ["auth-required", "The agent needs credentials that it was not given"],
]);

function endpointIn({ path, version }: Handle): RpcEndpoint {
  return { path: String(path), version: version === "0.3" ? "0.3" : "1.0" };
}

function stepOf(call: Call<Agent>, task: Task, handle: Handle): Step {
  const { state, message } = task.status;
  const said = clip(textOf(message?.parts), 1000);
  const failure = FAILURES.get(state);
  if (failure) throw upstreamError(`${failure}${said ? `: ${said}` : "."}`);
  if (state !== "completed" && state !== "input-required") {
    if (said && said !== handle.said) call.emit({ type: "status", message: said });
    return lookAgain({ ...handle, task: task.id, said });
  }
  const told = [...(task.artifacts ?? []), ...(message ? [message] : [])];
  const lastWords = task.history?.filter(({ role }) => /agent/i.test(role ?? "")).slice(-1) ?? [];
  // A question ends this run, and the session's next message answers it.
  const saved = {
    ...(task.contextId && { contextId: task.contextId }),
    ...(state === "input-required" && { taskId: task.id }),
  };
  return { result: { ...replyOf(call, told.length > 0 ? told : lastWords), state: saved } };
}

async function taskThatStillAsks(call: Call<Agent>, endpoint: RpcEndpoint): Promise<string | undefined> {
  const id = call.session?.state.taskId;
  const task = id && taskSchema.safeParse((await rpc(call, endpoint, "get", { id })).result).data;
  return task && task.status.state === "input-required" ? id : undefined;
}

export const a2a: Upstream<Agent> = {
  async send(call) {
    const endpoint = await beforeSending(findEndpoint(call));
    const taskId = await beforeSending(taskThatStillAsks(call, endpoint));
    const files = await Promise.all(call.files.map(async (file) => ({ ...file, base64: await base64Of(call, file) })));
    const dialect = DIALECTS[endpoint.version];
    const message = {
      ...dialect.message(call.message, files),
      messageId: call.runId,
      contextId: call.session?.state.contextId,
      taskId,
      metadata: { identity: call.identity },
    };
    const sent = resultOf(
      await rpc(call, endpoint, "send", { message, configuration: dialect.configuration }),
      sentSchema,
    );
    if ("task" in sent) {
      // The task as it was before our answer reached it would put the same question again.
      const isStale = sent.task.id === taskId && sent.task.status.state === "input-required";
      return isStale ? lookAgain({ ...endpoint, task: taskId }) : stepOf(call, sent.task, endpoint);
    }
    const { contextId } = sent.message;
    return { result: { ...replyOf(call, [sent.message]), state: contextId ? { contextId } : undefined } };
  },

  async observe(call, handle) {
    return stepOf(call, resultOf(await rpc(call, endpointIn(handle), "get", { id: handle.task }), taskSchema), handle);
  },

  async cancel(connection, handle) {
    const { error } = await rpc(connection, endpointIn(handle), "cancel", { id: handle.task });
    if (error)
      throw upstreamError(
        error.code === A2A_ERROR_CODE.TASK_NOT_CANCELABLE ? "The task can no longer be cancelled." : error.message,
      );
  },

  /** A card is public, so only a call tests the key. */
  async probe(connection) {
    await askForNoTask(connection, await findEndpoint(connection));
  },
};

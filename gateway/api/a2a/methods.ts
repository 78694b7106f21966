/** The methods of A2A 0.3, A2A 1.0 and CoWork. A method's name, or else its params, tell which is spoken. */
import { z } from "zod";
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { replyWithFiles } from "../../artifacts/markdown.ts";
import type { ApiRun } from "../../model/run.ts";
import { submitRun } from "../../submit.ts";
import { waitForEnd } from "../following.ts";
import { keptOpen } from "../kept-open.ts";
import { entranceOf, type RequestContext } from "../router.ts";
import { shownRun } from "../runs.ts";
import { flatTask, taskOf, V03, V1, type Dialect } from "./dialects.ts";
import { sendSchema } from "./message.ts";
import { failure, paramsOf, RpcError, success, type Call } from "./rpc.ts";
import { streamTask } from "./stream.ts";
import { cancelTask, findTask, startTask } from "./tasks.ts";

export const JSON_HEADERS = { "content-type": "application/json" };

/** Gives the result, or a whole response where that is written slowly. */
type Method = (c: RequestContext, agent: GatewayAgent, call: Call, dialect: Dialect) => Promise<object>;

const taskParamsSchema = z
  .object({ id: z.string().max(256).optional(), taskId: z.string().max(256).optional() })
  .refine(({ id, taskId }) => id ?? taskId, "id is required");

const flatSendSchema = z.object({ title: z.string().max(1024).optional(), prompt: z.string().min(1) });

async function namedTask(c: RequestContext, agent: GatewayAgent, call: Call): Promise<{ task: ApiRun; flat: boolean }> {
  const { id, taskId = "" } = paramsOf(call, taskParamsSchema);
  return { task: await findTask(c, agent, id ?? taskId), flat: id === undefined };
}

function shown(dialect: Dialect, task: ApiRun, flat: boolean): object {
  return flat ? flatTask(task, replyWithFiles(task)) : dialect.task(taskOf(dialect, task));
}

const send: Method = async (c, agent, call, dialect) => {
  const { message, configuration } = paramsOf(call, sendSchema);
  const task = await startTask(c, agent, message);
  const resultOf = (run: ApiRun): object => dialect.event("task", taskOf(dialect, run));
  if (configuration?.returnImmediately || configuration?.blocking === false) return resultOf(task);
  // A JSON-RPC failure needs no status of its own, so the headers need not wait.
  return keptOpen(c, JSON_HEADERS, { filler: "\n" }, async (write) => {
    const ended = waitForEnd(c, task.id).then(async (view) => success(call.id, resultOf(await shownRun(c, view))));
    await write(await ended.catch((error: unknown) => failure(call.id, error, c)));
  });
};

const sendStreamed: Method = async (c, agent, call, dialect) =>
  streamTask(c, agent, dialect, call, await startTask(c, agent, paramsOf(call, sendSchema).message));

const subscribe: Method = async (c, agent, call, dialect) =>
  streamTask(c, agent, dialect, call, (await namedTask(c, agent, call)).task);

const get: Method = async (c, agent, call, dialect) => {
  const { task, flat } = await namedTask(c, agent, call);
  return shown(dialect, task, flat);
};

const cancel: Method = async (c, agent, call, dialect) => {
  const { task, flat } = await namedTask(c, agent, call);
  const after = await cancelTask(c, task);
  if (after.status === "succeeded" || after.status === "failed")
    throw new RpcError("notCancelable", "The task has ended.");
  return shown(dialect, after, flat);
};

const sendFlat: Method = async (c, agent, call) => {
  const { title, prompt } = paramsOf(call, flatSendSchema);
  const view = await submitRun(entranceOf(c, "a2a"), { agent: agent.id, message: prompt, metadata: { title } });
  return shown(V03, await shownRun(c, view), true);
};

const METHODS = new Map<string, [Method, Dialect]>([
  ["message/send", [send, V03]],
  ["message/stream", [sendStreamed, V03]],
  ["tasks/resubscribe", [subscribe, V03]],
  ["tasks/get", [get, V03]],
  ["tasks/cancel", [cancel, V03]],
  ["tasks/send", [sendFlat, V03]],
  ["tasks/create", [sendFlat, V03]],
  ["SendMessage", [send, V1]],
  ["SendStreamingMessage", [sendStreamed, V1]],
  ["SubscribeToTask", [subscribe, V1]],
  ["GetTask", [get, V1]],
  ["CancelTask", [cancel, V1]],
]);

function notOffered(method: string): RpcError {
  if (/PushNotificationConfig/i.test(method)) return new RpcError("noPush", "Push notifications are not offered.");
  if (/Extended(?:Agent)?Card$/.test(method)) return new RpcError("noExtendedCard", "There is no extended card.");
  if (method === "ListTasks") return new RpcError("unsupported", "List your tasks with `GET /api/runs`.");
  return new RpcError("method", `There is no method ${JSON.stringify(method)}.`);
}

export async function perform(c: RequestContext, agent: GatewayAgent, call: Call): Promise<Response> {
  const [method, dialect] = METHODS.get(call.method) ?? [];
  if (!method || !dialect) throw notOffered(call.method);
  const result = await method(c, agent, call, dialect);
  return result instanceof Response ? result : c.body(success(call.id, result), 200, JSON_HEADERS);
}

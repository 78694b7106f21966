/** The methods of A2A 0.3, A2A 1.0 and CoWork. A method's name, or else its params, tell which is spoken. */
import { z } from "zod";
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { hasEnded } from "#protocol/run.ts";
import { replyWithFiles } from "../../artifacts/links.ts";
import type { ApiRun } from "../../model/run.ts";
import { submitRun } from "../../submit.ts";
import { followRun, waitForEnd } from "../following.ts";
import { EVENT_STREAM_HEADERS, keptOpen } from "../kept-open.ts";
import { LiveReply } from "../live-reply.ts";
import { entranceOf, validated, type RequestContext } from "../router.ts";
import { shownRun } from "../runs.ts";
import {
  fileArtifacts,
  flatTask,
  idsOf,
  replyArtifact,
  statusOf,
  taskOf,
  V03,
  V1,
  type Dialect,
  type EventName,
} from "./dialects.ts";
import { failure, RpcError, success, type Call } from "./rpc.ts";
import { cancelTask, findTask, sendSchema, startTask } from "./tasks.ts";

export const JSON_HEADERS = { "content-type": "application/json" };

/** Gives the result, or a whole response where that is written slowly. */
type Method = (c: RequestContext, agent: GatewayAgent, call: Call, dialect: Dialect) => Promise<object>;

const taskParamsSchema = z
  .object({ id: z.string().max(256).optional(), taskId: z.string().max(256).optional() })
  .refine(({ id, taskId }) => id ?? taskId, "id is required");

const flatSendSchema = z.object({ title: z.string().max(1024).optional(), prompt: z.string().min(1) });

async function namedTask(c: RequestContext, agent: GatewayAgent, call: Call): Promise<{ task: ApiRun; flat: boolean }> {
  const { id, taskId = "" } = validated(taskParamsSchema, call.params);
  return { task: await findTask(c, agent, id ?? taskId), flat: id === undefined };
}

function shown(dialect: Dialect, task: ApiRun, flat: boolean): object {
  return flat ? flatTask(task, replyWithFiles(task)) : dialect.task(taskOf(dialect, task));
}

const send: Method = async (c, agent, call, dialect) => {
  const { message, configuration } = validated(sendSchema, call.params);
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
  streamTask(c, agent, dialect, call, await startTask(c, agent, validated(sendSchema, call.params).message));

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
    throw new RpcError("TASK_NOT_CANCELABLE", "The task has ended.");
  return shown(dialect, after, flat);
};

const sendFlat: Method = async (c, agent, call) => {
  const { title, prompt } = validated(flatSendSchema, call.params);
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
  if (/PushNotificationConfig/i.test(method))
    return new RpcError("PUSH_NOTIFICATION_NOT_SUPPORTED", "Push notifications are not offered.");
  if (/Extended(?:Agent)?Card$/.test(method))
    return new RpcError("EXTENDED_CARD_NOT_CONFIGURED", "There is no extended card.");
  if (method === "ListTasks") return new RpcError("UNSUPPORTED_OPERATION", "List your tasks with `GET /api/runs`.");
  return new RpcError("METHOD_NOT_FOUND", `There is no method ${JSON.stringify(method)}.`);
}

export async function perform(c: RequestContext, agent: GatewayAgent, call: Call): Promise<Response> {
  const [method, dialect] = METHODS.get(call.method) ?? [];
  if (!method || !dialect) throw notOffered(call.method);
  const result = await method(c, agent, call, dialect);
  return result instanceof Response ? result : c.body(success(call.id, result), 200, JSON_HEADERS);
}

type Send = (name: EventName, body: object, final?: boolean) => Promise<void>;

/** The task, its progress and reply as they come, its files, and its last status. */
async function sendEvents(
  c: RequestContext,
  agent: GatewayAgent,
  dialect: Dialect,
  task: ApiRun,
  send: Send,
): Promise<void> {
  const ids = idsOf(task);
  const working: ApiRun = { ...task, status: "running" };
  const live = new LiveReply(agent, c.get("deployment").config.limits);
  let append = false;
  const sendReply = async (text: string, lastChunk: boolean): Promise<void> => {
    await send("artifactUpdate", { ...ids, artifact: replyArtifact(dialect, text), append, lastChunk });
    append = true;
  };
  await send("task", taskOf(dialect, task));
  if (hasEnded(task.status)) return send("statusUpdate", { ...ids, status: statusOf(dialect, task) }, true);

  const view = await followRun(c, task.id, 0, async (events) => {
    if (events[0]?.seq === 1) await send("statusUpdate", { ...ids, status: statusOf(dialect, working) }, false);
    for (const { kind, text } of events.flatMap((event) => live.take(event) ?? [])) {
      if (kind === "reply") await sendReply(text, false);
      else await send("statusUpdate", { ...ids, status: statusOf(dialect, working, text) }, false);
    }
  });
  const run = await shownRun(c, view);
  if (run.text) await sendReply(live.rest(run.text), true);
  for (const artifact of fileArtifacts(dialect, run))
    await send("artifactUpdate", { ...ids, artifact, lastChunk: true });
  await send("statusUpdate", { ...ids, status: statusOf(dialect, run) }, true);
}

/** A task outlives its stream: the client may subscribe again. */
function streamTask(c: RequestContext, agent: GatewayAgent, dialect: Dialect, call: Call, task: ApiRun): Response {
  return keptOpen(c, EVENT_STREAM_HEADERS, { filler: ": keep-alive\n\n" }, async (write) => {
    const send: Send = (name, body, final) => write(`data: ${success(call.id, dialect.event(name, body, final))}\n\n`);
    await sendEvents(c, agent, dialect, task, send).catch((error: unknown) =>
      write(`data: ${failure(call.id, error, c)}\n\n`),
    );
  });
}

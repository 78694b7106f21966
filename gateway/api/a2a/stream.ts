import type { GatewayAgent } from "#protocol/config/agent.ts";
import { hasEnded } from "#protocol/run.ts";
import type { ApiRun } from "../../model/run.ts";
import { followRun } from "../following.ts";
import { EVENT_STREAM_HEADERS, keptOpen } from "../kept-open.ts";
import { LiveReply } from "../live-reply.ts";
import type { RequestContext } from "../router.ts";
import { shownRun } from "../runs.ts";
import { fileArtifacts, idsOf, replyArtifact, statusOf, taskOf, type Dialect, type EventName } from "./dialects.ts";
import { failure, success, type Call } from "./rpc.ts";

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
  const live = new LiveReply(agent, c.var.deployment.config.limits);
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
export function streamTask(
  c: RequestContext,
  agent: GatewayAgent,
  dialect: Dialect,
  call: Call,
  task: ApiRun,
): Response {
  return keptOpen(c, EVENT_STREAM_HEADERS, { filler: ": keep-alive\n\n" }, async (write) => {
    const send: Send = (name, body, final) => write(`data: ${success(call.id, dialect.event(name, body, final))}\n\n`);
    await sendEvents(c, agent, dialect, task, send).catch((error: unknown) =>
      write(`data: ${failure(call.id, error, c)}\n\n`),
    );
  });
}

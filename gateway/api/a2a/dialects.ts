/** How A2A 0.3 and 1.0 write the same things. */
import type { StreamResponse, TaskState } from "@a2a-js/sdk";
import type { Artifact, RunStatus } from "#protocol/run.ts";
import type { ApiRun } from "../../model/run.ts";

/** A task's context is a session, under a prefix that keeps it apart from the caller's others. */
export const SESSION_PREFIX = "a2a:";

export type EventName = Exclude<NonNullable<StreamResponse["payload"]>["$case"], "message">;

/** As 0.3 spells it. */
type StateName<Name = keyof typeof TaskState> = Name extends `TASK_STATE_${infer State}` ? Lowercase<State> : never;

export interface Dialect {
  state(name: StateName): string;
  text(text: string): object;
  file(file: Artifact): object;
  agentMessage: object;
  /** As it is when it stands alone. */
  task(task: object): object;
  /** As it is in a stream, or in the answer to a message. */
  event(name: EventName, body: object, final?: boolean): object;
}

const KINDS = { task: "task", statusUpdate: "status-update", artifactUpdate: "artifact-update" };

export const V03: Dialect = {
  state: (name) => name,
  text: (text) => ({ kind: "text", text }),
  file: ({ url, name, type }) => ({ kind: "file", file: { uri: url, name, mimeType: type } }),
  agentMessage: { kind: "message", role: "agent" },
  task: (task) => ({ kind: "task", ...task }),
  event: (name, body, final) => ({ kind: KINDS[name], ...body, final }),
};

export const V1: Dialect = {
  state: (name) => `TASK_STATE_${name.toUpperCase()}`,
  text: (text) => ({ text }),
  file: ({ url, name, type }) => ({ url, filename: name, mediaType: type }),
  agentMessage: { role: "ROLE_AGENT" },
  task: (task) => task,
  event: (name, body) => ({ [name]: body }),
};

/** An approval is answered outside A2A, so a run that waits for one needs no input from the client. */
const STATES: Record<RunStatus, StateName> = {
  queued: "submitted",
  running: "working",
  waiting: "working",
  succeeded: "completed",
  failed: "failed",
  cancelled: "canceled",
};

export function idsOf({ id, session }: Pick<ApiRun, "id" | "session">): { taskId: string; contextId: string } {
  return { taskId: id, contextId: session?.startsWith(SESSION_PREFIX) ? session.slice(SESSION_PREFIX.length) : id };
}

function remarkOn({ status, error, rejected_artifacts }: ApiRun): string {
  if (status === "waiting") return "Waiting for an approval.";
  const rejected = rejected_artifacts.map(({ name, reason }) => `${name} was not sent: ${reason}`);
  return [...(error ? [`${error.code}: ${error.message}`] : []), error?.hint, ...rejected].filter(Boolean).join("\n");
}

export function statusOf(dialect: Dialect, run: ApiRun, remark = remarkOn(run)): object {
  const message = {
    ...dialect.agentMessage,
    messageId: crypto.randomUUID(),
    ...idsOf(run),
    parts: [dialect.text(remark)],
  };
  return {
    state: dialect.state(STATES[run.status]),
    timestamp: run.ended_at ?? run.started_at ?? run.created_at,
    ...(remark && { message }),
  };
}

export function replyArtifact(dialect: Dialect, text: string): object {
  return { artifactId: "reply", name: "reply", parts: [dialect.text(text)] };
}

export function fileArtifacts(dialect: Dialect, { artifacts }: ApiRun): object[] {
  return artifacts.map((file, at) => ({ artifactId: `file-${at}`, name: file.name, parts: [dialect.file(file)] }));
}

export function taskOf(dialect: Dialect, run: ApiRun): object {
  const artifacts = [...(run.text ? [replyArtifact(dialect, run.text)] : []), ...fileArtifacts(dialect, run)];
  return { id: run.id, contextId: idsOf(run).contextId, status: statusOf(dialect, run), artifacts };
}

const FLAT_STATUS: Partial<Record<RunStatus, string>> = {
  succeeded: "completed",
  failed: "failed",
  cancelled: "cancelled",
};

/** CoWork's own dialect. It submits a task again if it reads `pending`, so a queued one is `running`. */
export function flatTask(run: ApiRun, result: string): object {
  return {
    taskId: run.id,
    status: FLAT_STATUS[run.status] ?? "running",
    result: result || undefined,
    error: run.status === "failed" ? remarkOn(run) : undefined,
  };
}

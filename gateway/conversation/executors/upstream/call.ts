/** Gives an upstream its run, and takes its events into the transcript. */
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import { MAX_EVENT_CHARS, type AgentEvent } from "#protocol/events.ts";
import { linkTo } from "../../../artifacts/links.ts";
import { clip } from "../../../text.ts";
import { connectionTo } from "../../../upstreams/connection.ts";
import { upstreamError } from "../../../upstreams/responses.ts";
import type { Call, Connection } from "../../../upstreams/upstream.ts";
import { approvalsOf } from "../../approvals/store.ts";
import type { Context } from "../../context.ts";
import { postNotice } from "../../outbox/post.ts";
import { appendFromUpstream } from "../../runs/attempts.ts";
import type { RunRecord, UpstreamState } from "../../runs/record.ts";
import { findRun, saveRun, textOf } from "../../runs/store.ts";
import { historyOf, promptFor } from "../../sessions/prompt.ts";
import { findSession } from "../../sessions/sessions.ts";

const BATCH_MS = 100;
const MAX_NEWS_CHARS = 3000;

export function noteUpstream(context: Context, runId: string, change: Partial<UpstreamState>): void {
  context.transact(() => {
    const run = findRun(context, runId);
    if (run?.phase !== "started" || !run.attempt) return;
    saveRun(context, { ...run, attempt: { ...run.attempt, upstream: { ...run.attempt.upstream, ...change } } });
    if (change.handle && !run.attempt.upstream?.handle) {
      appendFromUpstream(context, runId, [{ type: "status", message: `${run.agent.id} has taken the work.` }]);
    }
  });
}

export function connectionFor(
  context: Context,
  run: RunRecord,
  agent: HttpAgent,
  signal: AbortSignal,
): Connection<HttpAgent> {
  return connectionTo(
    context.env,
    agent,
    signal,
    context.switchboard.relayThrough(context.env, agent.pool, run.conversation),
  );
}

function withinSize(event: AgentEvent): AgentEvent[] {
  if (!("text" in event) || event.text.length <= MAX_EVENT_CHARS) return [event];
  const count = Math.ceil(event.text.length / MAX_EVENT_CHARS);
  return Array.from({ length: count }, (_, n) => ({
    ...event,
    text: event.text.slice(n * MAX_EVENT_CHARS, (n + 1) * MAX_EVENT_CHARS),
  }));
}

/** The first event is stored at once, and those that follow in batches. */
export class EventBatcher {
  readonly #store: (events: AgentEvent[]) => void;
  #waiting: AgentEvent[] = [];
  #chars = 0;
  #timer: ReturnType<typeof setTimeout> | null = null;

  constructor(context: Context, runId: string) {
    this.#store = (events) => context.transact(() => appendFromUpstream(context, runId, events));
  }

  add(event: AgentEvent): void {
    for (const piece of withinSize(event)) {
      this.#waiting.push(piece);
      this.#chars += JSON.stringify(piece).length;
      if (this.#timer === null || this.#chars > MAX_EVENT_CHARS) this.#tick();
    }
  }

  flush(): void {
    clearTimeout(this.#timer);
    if (this.#waiting.length > 0) this.#store(this.#waiting);
    [this.#waiting, this.#chars, this.#timer] = [[], 0, null];
  }

  #tick(): void {
    const busy = this.#waiting.length > 0;
    this.flush();
    if (busy) this.#timer = setTimeout(() => this.#tick(), BATCH_MS);
  }
}

export function callFor(
  context: Context,
  run: RunRecord,
  agent: HttpAgent,
  events: EventBatcher,
  signal: AbortSignal,
): Call<HttpAgent> {
  const { session } = run;
  return {
    ...connectionFor(context, run, agent, signal),
    runId: run.id,
    identity: run.identity,
    channel: run.chat?.channel,
    message: promptFor(context, run),
    ownWords: textOf(context, run.id, "message"),
    model: run.model ?? agent.model,
    session: session && { key: session.key, state: findSession(context, session.key)?.saved?.state ?? {} },
    modelFields: run.modelFields,
    limits: run.limits,
    files: run.files,
    signal,
    async openFile({ key, name }) {
      const object = await context.env.FILES.get(key);
      if (!object) throw upstreamError(`The file ${name} has expired.`);
      return object.blob();
    },
    linkTo: async (file) => linkTo((await context.deployment()).signer, run.origin, file),
    history: () => historyOf(context, run),
    async callback() {
      const { signer } = await context.deployment();
      return { url: `${run.origin}/hooks/reply`, token: await signer.seal("callback", { run: run.id }) };
    },
    emit: (event) => events.add(event),
    tell(news) {
      events.add({ type: "status", message: clip(news, 1000) });
      context.transact(() => run.chat && postNotice(context, run, run.chat, clip(news, MAX_NEWS_CHARS)));
    },
    awaitsAnswer() {
      const answered = findRun(context, run.id)?.attempt?.upstream?.answered ?? [];
      return approvalsOf(context, run).some(({ id }) => !answered.includes(id));
    },
    keep: (handle) => noteUpstream(context, run.id, { handle }),
  };
}

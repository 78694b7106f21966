/** Builds the `Call` that an upstream is given for a run, and stores the call's state and events. */
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import { MAX_EVENT_CHARS, type AgentEvent } from "#protocol/events.ts";
import { Bucket } from "../../artifacts/bucket.ts";
import { linkTo } from "../../artifacts/links.ts";
import { approvalsOf } from "../../conversation/approvals/store.ts";
import { authorOf, postNotice } from "../../conversation/outbox/queue.ts";
import { findStarted, takeEvents } from "../../conversation/runs/attempts.ts";
import { textOf } from "../../conversation/runs/store.ts";
import type { ConversationStore } from "../../conversation/schema.ts";
import { historyOf, promptFor } from "../../conversation/sessions/prompt.ts";
import { findSession } from "../../conversation/sessions/sessions.ts";
import { currentDeployment } from "../../directory/deployment.ts";
import { records, type Database } from "../../durable/database.ts";
import type { Env } from "../../env.ts";
import type { Run, StoredOutcome } from "../../model/run.ts";
import { clip, piecesOf } from "../../text.ts";
import { connectionTo } from "../../upstreams/connection.ts";
import { upstreamError } from "../../upstreams/responses.ts";
import type { Call, Connection, Handle } from "../../upstreams/upstream.ts";
import type { RelayConnections } from "./relay-connections.ts";

const BATCH_MS = 100;
const MAX_NEWS_CHARS = 3000;

/** What a conversation needs in order to call upstreams. All but the store is lost in a restart. */
export interface UpstreamHost {
  store: ConversationStore;
  env: Env;
  /** The calls that are under way, by run. */
  calls: Map<string, AbortController>;
  relays: RelayConnections;
}

/** How far a call to an HTTP agent has come. */
export interface UpstreamState {
  /** Committed before the call leaves, so that it is never made twice. */
  sent?: boolean;
  handle?: Handle;
  /** Null while only a callback can move it on. */
  observeAt?: number | null;
  failures?: number;
  /** The approvals whose answers it has been given. */
  answered?: string[];
}

/** The state of the run's latest attempt. */
export function upstreamState(db: Database, { id, attempts }: Run): UpstreamState {
  const query = "SELECT record FROM upstream_calls WHERE run_id = ? AND attempt = ?";
  return records<UpstreamState>(db, query, id, attempts)[0] ?? {};
}

/** Stores a change to the state of a run that is under way. The first handle is announced in the transcript. */
export function noteUpstream(store: ConversationStore, runId: string, change: UpstreamState): void {
  store.transact(() => {
    const run = findStarted(store.db, runId);
    if (!run) return;
    const state = upstreamState(store.db, run);
    const record = JSON.stringify({ ...state, ...change });
    store.db.run("INSERT OR REPLACE INTO upstream_calls VALUES (?, ?, ?)", runId, run.attempts, record);
    const message = `${run.turn.agent.id} has taken the work.`;
    if (change.handle && !state.handle) takeEvents(store, run, [{ type: "status", message }]);
  });
}

export function appendFromUpstream(
  store: ConversationStore,
  runId: string,
  events: AgentEvent[],
  outcome?: StoredOutcome,
): void {
  const run = findStarted(store.db, runId);
  if (!run) return;
  takeEvents(store, run, events, outcome);
  // An approval may have been granted for the session already, and an ended run's call must be stopped.
  if (outcome ?? events.some(({ type }) => type === "approval")) store.effects.record("drive", runId);
}

export function connectionFor(
  { env, relays }: UpstreamHost,
  run: Run,
  agent: HttpAgent,
  signal: AbortSignal,
): Connection<HttpAgent> {
  return connectionTo(env, agent, signal, relays.relayThrough(env, agent.pool, run.turn.conversation));
}

/** The first event is stored at once, and those that follow in batches. */
export class EventBatcher {
  readonly #store: (events: AgentEvent[]) => void;
  #waiting: AgentEvent[] = [];
  #chars = 0;
  #timer: ReturnType<typeof setTimeout> | null = null;

  constructor(store: ConversationStore, runId: string) {
    this.#store = (events) => store.transact(() => appendFromUpstream(store, runId, events));
  }

  add(event: AgentEvent): void {
    const pieces =
      "text" in event ? piecesOf(event.text, MAX_EVENT_CHARS).map((text) => ({ ...event, text })) : [event];
    for (const piece of pieces) {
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
  host: UpstreamHost,
  run: Run,
  agent: HttpAgent,
  events: EventBatcher,
  signal: AbortSignal,
): Call<HttpAgent> {
  const { store, env } = host;
  const { session } = run;
  return {
    ...connectionFor(host, run, agent, signal),
    runId: run.id,
    identity: run.turn.identity,
    channel: run.turn.chat?.channel,
    message: promptFor(store.db, run),
    ownWords: textOf(store.db, run.id, "message"),
    model: run.turn.model ?? agent.model,
    session: session && { key: session.key, state: findSession(store.db, session.key)?.saved?.state ?? {} },
    modelFields: run.turn.modelFields,
    limits: run.turn.limits,
    files: run.files,
    signal,
    async openFile({ key, name }) {
      const object = await new Bucket(env).get(key);
      if (!object) throw upstreamError(`The file ${name} has expired.`);
      return object.blob();
    },
    linkTo: async (file) => linkTo((await currentDeployment(env)).signer, run.turn.origin, file),
    history: () => historyOf(store.db, run),
    async callback() {
      const { signer } = await currentDeployment(env);
      return { url: `${run.turn.origin}/hooks/reply`, token: await signer.seal("callback", { run: run.id }) };
    },
    emit: (event) => events.add(event),
    tell(news) {
      events.add({ type: "status", message: clip(news, 1000) });
      const { chat } = run.turn;
      store.transact(() => chat && postNotice(store, authorOf(run), chat, clip(news, MAX_NEWS_CHARS)));
    },
    awaitsAnswer() {
      const answered = upstreamState(store.db, run).answered ?? [];
      return approvalsOf(store.db, run).some(({ id }) => !answered.includes(id));
    },
    keep: (handle) => noteUpstream(store, run.id, { handle }),
  };
}

/**
 * The gateway's own inbox, attempts, dispatcher and outbox on real SQLite, between models of a chat platform and of
 * runners. Only the calls between them are simulated.
 */
import { setImmediate } from "node:timers/promises";
import { parseConfig } from "#cli/config/load.ts";
import type { Channel, RemoteFile, SendOutcome } from "#gateway/channels/channel.ts";
import { mayErase } from "#gateway/conversation/erasure.ts";
import { receive } from "#gateway/conversation/inbox/receive.ts";
import { advanceById } from "#gateway/conversation/runs/advance.ts";
import { reviewRun, startAttempt, takeReport } from "#gateway/conversation/runs/attempts.ts";
import { CONVERSATION_MIGRATIONS, type ConversationStore, type EffectKind } from "#gateway/conversation/schema.ts";
import type { Deployment } from "#gateway/directory/deployment.ts";
import type { UpstreamHost } from "#gateway/executors/upstream/call.ts";
import { effectHandlers } from "#gateway/objects/effects.ts";
import { Dispatcher } from "#gateway/pool/dispatcher.ts";
import type { Member } from "#gateway/pool/fleet.ts";
import { findJob, type Ticket } from "#gateway/pool/queue.ts";
import { newsOf, type PoolEffect } from "#gateway/pool/roll-call.ts";
import { POOL_MIGRATIONS } from "#gateway/pool/schema.ts";
import { gatewayPart } from "#protocol/config/config.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { AgentEvent } from "#protocol/events.ts";
import type { Directives } from "#protocol/job.ts";
import { SILENT_AFTER_MS, type PoolMessage } from "#protocol/link.ts";
import { Host, Network } from "./network.ts";

function configWith(agent: string) {
  const toml = `
routing = [{ default_agent = "a", allowed_agents = ["b"] }]
agents = [${agent}, { id = "b", kind = "cli", command = "cat" }]`;
  return gatewayPart(parseConfig(toml, "sallyport.toml"));
}

export class World {
  readonly network = new Network();
  /** Messages whose webhook was answered. */
  readonly acknowledged = new Set<string>();
  /** Each message as an agent was started on it. */
  readonly executed: string[] = [];
  /** What each attempt's agent heard, which of that came during its turn, and what it replied. */
  readonly attempts: { runId: string; heard: string[]; steers: string[]; reply?: string }[] = [];
  /** What the chat shows, by the key of the message's part. */
  readonly shown: { key: string; text: string }[] = [];
  readonly runners = [new Runner(this, "r1"), new Runner(this, "r2")];
  readonly members = new Map<string, Member>();
  /** When each runner that has stopped pinging was last heard. */
  readonly lastHeard = new Map<string, number>();
  platformRefuses = false;
  /** Each turn is prepared after a call of its own, as one with files is. */
  slowToPrepare = false;
  erased = false;
  readonly #config: ReturnType<typeof configWith>;
  readonly #dispatchers = new WeakMap<object, Dispatcher>();

  constructor(agent = `{ id = "a", kind = "cli", command = "cat" }`) {
    this.#config = configWith(agent);
  }

  #handlers(alive: () => boolean) {
    return effectHandlers(
      () => this.#host(alive),
      () => Promise.resolve(this.#deployment(alive)),
    );
  }

  readonly conversation: Host<EffectKind> = new Host(this.network, CONVERSATION_MIGRATIONS, (alive) => ({
    ...this.#handlers(alive),
    prepare: async (runId, failures) => {
      if (this.slowToPrepare) await this.network.call(() => undefined, alive);
      return this.#handlers(alive).prepare(runId, failures);
    },
    withdraw: (runId) => this.network.call(() => this.inPool((dispatcher) => dispatcher.remove(runId)), alive),
    // A runner learns of a stop from its next report, and neither the ledger nor R2 takes part in the promise.
    nudge: () => undefined,
    feed_ledger: () => this.conversation.db.run("DELETE FROM ledger_feed"),
    tidy_session: () => undefined,
  }));

  readonly pool: Host<PoolEffect> = new Host(this.network, POOL_MIGRATIONS, (alive) => ({
    roll_call: () => this.inPool((dispatcher) => dispatcher.onRollCall()),
    tell: async (runId) => {
      const news = newsOf(this.pool.db, runId, (agent) => this.#dispatcher.serves(agent));
      if (!news) return;
      await this.network.call(
        () => this.inConversation((store) => advanceById(store, runId, { type: "runner_news", news })),
        alive,
      );
    },
    review: async (runId) => {
      const job = findJob(this.pool.db, runId);
      if (!job?.offer) return undefined;
      const disowned = job.disowned ? job.offer : undefined;
      const standing = await this.network.call(
        () => this.inConversation((store) => reviewRun(store, runId, disowned)),
        alive,
      );
      return this.inPool((dispatcher) => dispatcher.onReviewed(job, standing));
    },
  }));

  #deployment(alive: () => boolean) {
    const show = (key: string, text: string): SendOutcome => {
      if (this.platformRefuses) return { kind: "retry", reason: "429" };
      this.shown.push({ key, text });
      return { kind: "sent" };
    };
    const channel: Partial<Channel<string>> = {
      longReplyChars: Infinity,
      idempotent: false,
      earlier: this.slowToPrepare ? () => Promise.resolve([]) : undefined,
      render: ({ markdown }) => [markdown],
      send: (_to, text, { key }) => {
        // A request that the network doubles is still one request to the platform.
        let outcome: SendOutcome | undefined;
        return this.network.call(() => (outcome ??= show(key, text)), alive);
      },
    };
    return { config: this.#config, configVersion: 1, channels: new Map([["chat", channel]]) } as Deployment;
  }

  /** Of the pool only `enqueue` is reached, and nobody is told that no runner is there. The ledger and the bucket are not. */
  #host(alive: () => boolean) {
    const invoke = (_build: string, _method: string, [ticket]: [Ticket]) =>
      this.network.call(() => this.#dispatcher.enqueue(ticket), alive).then(() => ({ value: true }));
    return {
      store: this.conversation.store,
      env: { POOL: { getByName: () => ({ invoke }) } },
      calls: new Map(),
    } as UpstreamHost;
  }

  inConversation<Value>(work: (store: ConversationStore) => Value) {
    return this.conversation.store.transact(() => work(this.conversation.store));
  }

  /** What it remembers goes with each crash of the pool. */
  get #dispatcher() {
    const { store } = this.pool;
    const silentAt = ({ id }: Member) => (this.lastHeard.get(id) ?? this.network.time) + SILENT_AFTER_MS;
    const dispatcher =
      this.#dispatchers.get(store) ??
      new Dispatcher(store, {
        members: this.members,
        readyAgents: (member, now) => (now > silentAt(member) ? [] : ["a"]),
        silentAt,
        vanished: () => [],
        leave: (id) => void this.members.delete(id),
        send: (id, message) => this.runners.find((runner) => runner.id === id)?.expect(message),
      });
    this.#dispatchers.set(store, dispatcher);
    return dispatcher;
  }

  inPool<Value>(work: (dispatcher: Dispatcher) => Value) {
    return this.#dispatcher.change(() => work(this.#dispatcher));
  }

  say(key: string, text: string, files: RemoteFile[] = []) {
    const message = { key, text, sender: { id: "1" }, address: { chat: "1" }, files, direct: true };
    const caller = { id: "ada", role: "member" as const, groups: [] };
    const incoming = { conversation: "0".repeat(32), channel: "chat", caller, origin: "", revision: 1, message };
    const webhook = () =>
      this.inConversation((store) =>
        receive(
          store,
          this.#deployment(() => true),
          incoming,
        ),
      );
    this.network.call(webhook).then(
      () => this.acknowledged.add(text),
      () => undefined,
    );
  }

  /** Every call arrives, in order, while the clock moves on in steps. */
  async calm(ms: number, stepMs = 1000) {
    for (let passed = 0; ; passed += stepMs) {
      await setImmediate();
      while (this.network.inFlight.length > 0) await this.network.arrive(0, "delivered");
      if (passed >= ms) return;
      this.passTime(stepMs);
    }
  }

  passTime(ms: number) {
    this.network.time += ms;
    this.conversation.ringIfDue(this.network.time, () => (this.erased = mayErase(this.conversation.db)));
    this.pool.ringIfDue(this.network.time);
  }
}

const messagesIn = (text: string): string[] => text.match(/message \d+/g) ?? [];

/** Does what protocol/link.ts and protocol/job.ts ask of a runner. */
class Runner {
  readonly id: string;
  steerable = false;
  /** How often its agent reports before it answers. */
  steps = 1;
  readonly #world: World;
  #active = new Set<string>();
  #link = 0;

  constructor(world: World, id: string) {
    this.#world = world;
    this.id = id;
  }

  /** With `crash`, it forgets its runs. */
  disconnect(crash: boolean) {
    this.#link++;
    if (crash) this.#active = new Set();
    if (this.#world.members.delete(this.id)) this.#world.inPool((dispatcher) => dispatcher.onLeave(this.id));
  }

  /** Its socket stays open, and carries nothing more. */
  fallSilent() {
    this.#link++;
    if (!this.#world.lastHeard.has(this.id)) this.#world.lastHeard.set(this.id, this.#world.network.time);
  }

  connect() {
    this.#link++;
    this.#world.lastHeard.delete(this.id);
    const member = {
      id: this.id,
      warm: {},
      sessions: [],
      presence: { concurrency: 1, agents: [] },
    } as unknown as Member;
    this.#world.members.set(this.id, member);
    this.#world.inPool((dispatcher) => dispatcher.onHello(member, [...this.#active]));
  }

  expect(message: PoolMessage) {
    if (this.#world.lastHeard.has(this.id)) return;
    const link = this.#link;
    let taken = false;
    const take = () => {
      if (!taken && link === this.#link && message.type === "offer") void this.#work(message.run_id, message.offer);
      taken = true;
    };
    this.#world.network.call(take).catch(() => undefined);
  }

  async #work(run_id: string, offer: string) {
    const world = this.#world;
    const active = this.#active.add(run_id);
    const ask = async <Value>(work: (store: ConversationStore) => Value): Promise<Value | undefined> => {
      for (;;) {
        try {
          return await world.network.call(
            () => world.inConversation(work),
            () => active === this.#active,
          );
        } catch (error) {
          // A runner gives up in the end on a request that always fails.
          if (error instanceof SallyportError || (error as Error).message === "poisoned") return undefined;
          if ((error as Error).message !== "lost") throw error;
        }
      }
    };
    const job = await ask((store) =>
      startAttempt(store, run_id, { runner_id: this.id, offer, timeout_ms: 120_000, steerable: this.steerable }),
    );
    let finished = false;
    if (job) {
      world.executed.push(job.message);
      const attempt: World["attempts"][number] = { runId: run_id, heard: messagesIn(job.message), steers: [] };
      world.attempts.push(attempt);
      let seq = 0;
      let events: AgentEvent[] = [{ type: "text", text: "…" }];
      let directives: Directives | undefined;
      for (let step = 0; step < this.steps && (directives?.next ?? "continue") === "continue"; step++) {
        const report = { seq, events };
        directives = await ask((store) => takeReport(store, run_id, job.attempt, report));
        seq += events.length;
        // The agent takes in one message a step, and keeps no note of which: the gateway must not offer it again.
        const taken = directives?.messages?.slice(0, 1) ?? [];
        for (const list of [attempt.heard, attempt.steers]) list.push(...taken.flatMap(({ text }) => messagesIn(text)));
        events = taken.map(({ id }) => ({ type: "message", id }));
      }
      const error = directives?.next === "cancel" ? { code: "cancelled", message: "" } : undefined;
      attempt.reply = `answer to ${job.message}${job.attempt > 1 ? `, attempt ${job.attempt}` : ""}`;
      const outcome = { error, text: attempt.reply, artifacts: [], rejected_artifacts: [] };
      finished = Boolean(await ask((store) => takeReport(store, run_id, job.attempt, { seq, events, outcome })));
    }
    active.delete(run_id);
    const member = world.members.get(this.id);
    if (member && !world.lastHeard.has(this.id))
      world.inPool((dispatcher) => dispatcher.onRelease(member, { type: "release", run_id, offer, finished }));
  }
}

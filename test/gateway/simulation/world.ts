/**
 * The gateway's own inbox, attempts, dispatcher and outbox on real SQLite, between models of a chat platform and of
 * runners. Only the calls between them are simulated.
 */
import type { Channel, SendOutcome } from "#gateway/channels/channel.ts";
import type { Context, EffectKind } from "#gateway/conversation/context.ts";
import { effectHandlers } from "#gateway/conversation/handlers.ts";
import { receive } from "#gateway/conversation/inbox/receive.ts";
import { reviewRun, startAttempt, takeReport } from "#gateway/conversation/runs/attempts.ts";
import { findRun } from "#gateway/conversation/runs/store.ts";
import { CONVERSATION_MIGRATIONS } from "#gateway/conversation/schema.ts";
import type { Deployment } from "#gateway/directory/deployment.ts";
import { Dispatcher, type PoolEffect } from "#gateway/pool/dispatcher.ts";
import type { Member } from "#gateway/pool/fleet.ts";
import { addJob, findJob } from "#gateway/pool/queue.ts";
import { POOL_MIGRATIONS } from "#gateway/pool/schema.ts";
import { parseConfig } from "#cli/config/load.ts";
import { gatewayPart } from "#protocol/config/config.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { PoolMessage } from "#protocol/link.ts";
import { Host, Network } from "./network.ts";

// workerd has this, and Node gets it with version 25.
Object.defineProperty(Uint8Array.prototype, "toHex", {
  value(this: Uint8Array) {
    return Buffer.from(this).toString("hex");
  },
});

const TOML = `routing = [{ default_agent = "a" }]\nagents = [{ id = "a", kind = "cli", command = "cat" }]`;
const CONFIG = gatewayPart(parseConfig(TOML, "sallyport.toml"));

export class World {
  readonly network = new Network();
  /** Messages whose webhook was answered. */
  readonly acknowledged = new Set<string>();
  /** Each message as an agent was started on it. */
  readonly executed: string[] = [];
  /** What the chat shows, by the key of the letter's part. */
  readonly shown: { key: string; text: string }[] = [];
  readonly runners = [new Runner(this, "r1"), new Runner(this, "r2")];
  readonly members = new Map<string, Member>();
  platformRefuses = false;

  readonly conversation: Host<EffectKind> = new Host(this.network, CONVERSATION_MIGRATIONS, (alive) => ({
    ...effectHandlers(() => this.context(alive)),
    dispatch: async (runId) => {
      const run = findRun(this.context(), runId);
      if (run?.phase !== "dispatched") return;
      const ticket = { runId, attempt: run.attempts + 1, agent: "a", identity: "ada", session: undefined };
      await this.network.call(() => this.inPool(() => addJob(this.pool.db, ticket, this.network.time)), alive);
    },
    withdraw: (runId) => this.network.call(() => this.inPool((dispatcher) => dispatcher.remove(runId)), alive),
    // A runner learns of a stop from its next report, and the ledger takes no part in the promise.
    nudge: () => undefined,
    feed_ledger: () => undefined,
  }));

  readonly pool: Host<PoolEffect> = new Host(this.network, POOL_MIGRATIONS, (alive) => ({
    offer_jobs: () => this.inPool(() => undefined),
    review: async (runId) => {
      const job = findJob(this.pool.db, runId);
      if (!job?.offer) return undefined;
      const disowned = job.disowned ? job.offer : undefined;
      const standing = await this.network.call(
        () => this.inConversation((context) => reviewRun(context, runId, disowned)),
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
      render: ({ markdown }) => [markdown],
      send: (_to, text, { key }) => {
        // A request that the network doubles is still one request to the platform.
        let outcome: SendOutcome | undefined;
        return this.network.call(() => (outcome ??= show(key, text)), alive);
      },
    };
    return { config: CONFIG, configVersion: 1, channels: new Map([["chat", channel]]) } as Deployment;
  }

  context(alive = () => true): Context {
    const { store } = this.conversation;
    return {
      env: undefined as never,
      switchboard: undefined as never,
      calls: new Map(),
      db: store.db,
      effects: store.effects,
      deployment: () => Promise.resolve(this.#deployment(alive)),
      now: () => store.now(),
      transact: (work) => store.transact(work),
      changed: () => undefined,
    };
  }

  inConversation<Value>(work: (context: Context) => Value) {
    return this.conversation.store.transact(() => work(this.context()));
  }

  inPool<Value>(work: (dispatcher: Dispatcher) => Value) {
    const dispatcher = new Dispatcher(this.pool.store, {
      members: this.members,
      readyAgents: () => ["a"],
      isSilent: () => false,
      send: (id, message) => this.runners.find((runner) => runner.id === id)?.expect(message),
    });
    return this.pool.store.transact(() => {
      const value = work(dispatcher);
      dispatcher.offerJobs();
      return value;
    });
  }

  say(key: string, text: string) {
    const message = { key, text, sender: { id: "1" }, address: { chat: "1" }, files: [], direct: true };
    const caller = { id: "ada", role: "member" as const, groups: [] };
    const arrival = { conversation: "0".repeat(32), channel: "chat", caller, origin: "", revision: 1, message };
    const webhook = () =>
      this.inConversation((context) =>
        receive(
          context,
          this.#deployment(() => true),
          arrival,
        ),
      );
    this.network.call(webhook).then(
      () => this.acknowledged.add(text),
      () => undefined,
    );
  }

  passTime(ms: number) {
    this.network.time += ms;
    for (const host of [this.conversation, this.pool]) host.ringIfDue(this.network.time);
  }
}

/** Does what protocol/link.ts and protocol/job.ts ask of a runner. */
class Runner {
  readonly id: string;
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

  connect() {
    this.#link++;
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
    const ask = async <Value>(work: (context: Context) => Value): Promise<Value | undefined> => {
      for (;;) {
        try {
          return await world.network.call(
            () => world.inConversation(work),
            () => active === this.#active,
          );
        } catch (error) {
          if (error instanceof SallyportError) return undefined;
          if ((error as Error).message !== "lost") throw error;
        }
      }
    };
    const job = await ask((context) =>
      startAttempt(context, run_id, { runner_id: this.id, offer, timeout_ms: 120_000 }),
    );
    if (job) {
      world.executed.push(job.message);
      const progress = await ask((context) =>
        takeReport(context, run_id, job.attempt, { seq: 0, events: [{ type: "text", text: "…" }] }),
      );
      const error = progress?.next === "cancel" ? { code: "cancelled", message: "" } : undefined;
      const outcome = { error, text: `answer to ${job.message}`, artifacts: [], rejected_artifacts: [] };
      await ask((context) => takeReport(context, run_id, job.attempt, { seq: 1, events: [], outcome }));
    }
    active.delete(run_id);
    const member = world.members.get(this.id);
    if (member)
      world.inPool((dispatcher) =>
        dispatcher.onRelease(member, { type: "release", run_id, offer, finished: Boolean(job) }),
      );
  }
}

/** The self-hosted process: it dials the gateway, and runs each job that it is offered in a container of its own. */
import { setMaxListeners } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Config } from "#protocol/config/config.ts";
import { SallyportError } from "#protocol/errors.ts";
import { MAX_LIVE_SESSIONS, type PoolMessage, RUNNER_PROTOCOL_VERSION, type RunnerInfo } from "#protocol/link.ts";
import { VERSION } from "#protocol/version.ts";
import type { WorkspaceReport } from "#protocol/workspaces.ts";
import { runsInContainer } from "./adapters/registry.ts";
import { AgentPools } from "./agents/agent-pools.ts";
import { Attempts } from "./attempt/attempts.ts";
import { Egress, type Network } from "./egress/egress.ts";
import { Health } from "./health.ts";
import type { Host } from "./host.ts";
import { Gateway } from "./link/gateway.ts";
import { Link } from "./link/link.ts";
import { Pruner } from "./prune.ts";
import { Relay } from "./relay/relay.ts";
import type { SandboxBackend } from "./sandbox/backend.ts";
import { findBackend } from "./sandbox/backends.ts";
import { LayerCache } from "./sessions/layer-cache.ts";
import { openState, type State } from "./state.ts";
import { WorkspaceCache } from "./workspace/cache.ts";
import { Workspaces } from "./workspaces.ts";

export interface RunnerOptions extends Omit<Host, "signal"> {
  config: Config;
  /** The gateway's. */
  url: string;
  token: string;
  /** Stands in for the resolver and dialler that agents' traffic goes through. */
  network?: Network;
}

export type Presence = Pick<RunnerInfo, "state" | "problem" | "concurrency" | "agents">;

export interface Runner {
  id: string;
  /** It is connected, and has prepared every agent or found that it cannot: `presence` says which. */
  ready: Promise<void>;
  /** Rejects with the reason if the gateway refused the runner for good, as for a wrong token or protocol. */
  closed: Promise<void>;
  /** The workspaces that it has cached. */
  workspaces: Workspaces;
  /** What it tells the pool. */
  presence(): Presence;
  /** Resolves once the new config's agents are prepared. Runs under way go on, but lose what it no longer allows them. */
  reload(config: Config): Promise<void>;
  /** Takes no more jobs but those that its own delegate, and closes when they and the runs that it relays are done. */
  drain(): Promise<void>;
  /** Cancels its jobs and closes. */
  stop(): Promise<void>;
}

const DRAIN_CHECK_MS = 50;
const TELL_TAKEN_AFTER_MS = 100;
/** Workspaces change with every run, and the pool stores each report, so it is told no more often than this. */
const REPORT_WORKSPACES_MS = 5000;

export async function startRunner(options: RunnerOptions): Promise<Runner> {
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const host = { ...options, signal: stopping.signal };
  const backendFor = await findBackend(host, options.config.runner);
  const state = await openState(options.stateDir);
  return new RunnerProcess(host, state, backendFor(state.id), stopping);
}

class RunnerProcess implements Runner {
  readonly id: string;
  readonly ready: Promise<void>;
  readonly workspaces: Workspaces;
  readonly #welcomed = Promise.withResolvers<void>();
  readonly #closed = Promise.withResolvers<void>();
  readonly closed = this.#closed.promise;
  readonly #stopping: AbortController;
  readonly #control: State["control"];
  readonly #gateway: Gateway;
  readonly #link: Link;
  readonly #health: Health;
  readonly #cache: WorkspaceCache;
  readonly #layerCache: LayerCache;
  readonly #egress: Egress;
  readonly #agents: AgentPools;
  readonly #attempts: Attempts;
  readonly #relay: Relay;
  readonly #pruner: Pruner;
  readonly #logger: Host["logger"];
  #config: Config;
  #draining: Promise<void> | undefined;
  #stopped = false;
  /** An offer is being given its container. */
  #isTaking = false;
  #reported: WorkspaceReport | undefined;
  #refusal: SallyportError | undefined;

  constructor(
    host: RunnerOptions & Host,
    { id, spoolDir, control }: State,
    backend: SandboxBackend,
    stopping: AbortController,
  ) {
    const { token, logger } = host;
    this.id = id;
    this.#logger = logger;
    this.#config = host.config;
    this.#stopping = stopping;
    this.#control = control;
    this.#gateway = new Gateway(host.url, token, host.env, logger);
    const layerCache = (this.#layerCache = new LayerCache(join(spoolDir, "layers"), logger));
    this.#attempts = new Attempts({ runnerId: id, gateway: this.#gateway, spoolDir, layerCache, logger });
    this.#relay = new Relay({ gateway: this.#gateway, token, env: host.env, logger, config: () => this.#config });
    this.#health = new Health(host, backend, () => {
      this.#tellPresence();
      if (!this.#health.problem) void this.#prepare();
    });
    this.#cache = new WorkspaceCache(host.stateDir, this.#health.volumes, logger, () => this.#tellWarm());
    this.#egress = new Egress(host);
    this.#agents = new AgentPools({
      host,
      health: this.#health,
      egress: this.#egress,
      cache: this.#cache,
      concurrency: () => this.#config.runner.concurrency,
      onOffering: () => this.#tellPresence(),
      onWarm: () => this.#tellWarm(),
    });
    this.workspaces = new Workspaces(this.#cache, this.#agents, this.#health.volumes, layerCache);
    this.workspaces.serve(control);
    this.#pruner = new Pruner({
      host,
      backend,
      cache: this.#cache,
      config: () => this.#config,
      imagesInUse: () => this.#agents.all.flatMap(({ imageNames }) => imageNames),
    });
    this.#pruner.serve(control);
    this.#link = new Link({
      url: this.#gateway.url,
      agent: this.#gateway.agent,
      token,
      logger,
      pool: () => this.#config.runner.pool,
      hello: () => ({
        type: "hello",
        protocol: RUNNER_PROTOCOL_VERSION,
        runner_id: id,
        version: VERSION,
        active: this.#attempts.runIds(),
        ...this.presence(),
        workspaces: this.#newReport(),
      }),
      onMessage: (message) => this.#receive(message),
      onRefused: (error) => {
        this.#refusal = error;
        void this.stop();
      },
    });
    this.ready = Promise.race([this.closed, Promise.all([this.#apply(true), this.#welcomed.promise]).then(() => {})]);
    this.ready.catch(() => {});
    this.#link.connect();
    const reporting = setInterval(() => {
      if (!isDeepStrictEqual(this.#reported, this.#newReport())) this.#tellPresence();
    }, REPORT_WORKSPACES_MS).unref();
    stopping.signal.addEventListener("abort", () => clearInterval(reporting));
  }

  presence(): Presence {
    return {
      state: this.#draining ? "draining" : "online",
      problem: this.#health.problem,
      concurrency: this.#config.runner.concurrency,
      agents: [...this.#agents.offerings(), ...this.#relay.offerings()],
    };
  }

  async reload(config: Config): Promise<void> {
    this.#egress.reload(config.agents.filter(runsInContainer));
    if (this.#draining) return;
    const before = this.#config.runner;
    this.#config = config;
    if (!isDeepStrictEqual([config.runner.backend, config.runner.kubernetes], [before.backend, before.kubernetes])) {
      this.#logger.warn("A change to runner.backend or runner.kubernetes takes effect when the runner is restarted.");
    }
    if (config.runner.pool !== before.pool) this.#link.reset();
    await this.#apply(config.runner.runtime !== before.runtime);
  }

  drain(): Promise<void> {
    this.#draining ??= Promise.resolve().then(() => this.#windDown());
    return this.#draining;
  }

  stop(): Promise<void> {
    this.#stopped = true;
    this.#attempts.stop(new SallyportError("cancelled", "The runner was stopped."));
    return this.drain();
  }

  async #apply(needsProof: boolean): Promise<void> {
    this.#agents.update(this.#config);
    await this.#layerCache.resize(this.#config.runner.cache_mb);
    await this.#health.settled();
    this.#health.runtime = this.#config.runner.runtime;
    if (needsProof) await this.#health.verify();
    await this.#prepare();
  }

  async #prepare(): Promise<void> {
    await this.#cache.loaded;
    if (this.#health.problem) return;
    this.#cache.limitMb = this.#config.runner.cache_mb;
    // If this fails, the engine is in trouble, and it is done again when that has passed.
    await Promise.all([this.#agents.prepare(), this.#health.volumes.removeLeftovers().catch(() => {})]);
    this.#pruner.claimSoon();
  }

  /** Whether a drain has to wait for a job, which may yet delegate. A stop waits for nothing more to begin. */
  #hasJobs(): boolean {
    return !this.#stopped && this.#attempts.runIds().length > 0;
  }

  async #windDown(): Promise<void> {
    this.#tellPresence();
    const isRelaying = (): boolean => !this.#stopped && (this.#relay.busy || this.#link.relaying);
    while (this.#hasJobs() || isRelaying()) await sleep(DRAIN_CHECK_MS);
    this.#stopping.abort();
    await Promise.all([this.#attempts.done(), this.#agents.close(), this.#health.settled()]);
    await Promise.all([this.#link.close(), this.#relay.close(), this.#cache.idle(), this.#layerCache.clear()]);
    await this.#health.removalsDone();
    this.#gateway.agent.destroy();
    await this.#control.close();
    if (this.#refusal) this.#closed.reject(this.#refusal);
    else this.#closed.resolve();
  }

  #receive(message: PoolMessage): void {
    switch (message.type) {
      case "welcome":
        this.#welcomed.resolve();
        this.#tellWarm();
        return this.#attempts.nudge();
      case "offer":
        return this.#consider(message);
      case "nudge":
        return this.#attempts.nudge(message.run_id);
      case "dial":
        return this.#relay.dial(message.id);
      case "relaying":
        return;
      case "drain":
        return void this.drain();
    }
  }

  #consider({ run_id, agent, offer, session, depth }: Extract<PoolMessage, { type: "offer" }>): void {
    if (this.#attempts.has({ run_id, offer })) return;
    const release = (finished: boolean): void => this.#link.send({ type: "release", run_id, offer, finished });
    const open = !this.#draining || (depth !== undefined && this.#hasJobs());
    const free = open && !this.#health.problem && this.#attempts.countAt(depth) < this.#config.runner.concurrency;
    const pool = this.#agents.get(agent);
    this.#isTaking = true;
    const lease = free ? pool?.lease(session) : undefined;
    this.#isTaking = false;
    if (!lease) return release(false);
    this.#attempts.begin({ run_id, offer, depth }, lease, (finished) => {
      release(finished);
      pool?.refill();
    });
  }

  #newReport(): WorkspaceReport {
    return (this.#reported = this.workspaces.report(this.#config.runner.cache_mb));
  }

  #tellPresence(): void {
    this.#link.send({ type: "presence", ...this.presence(), workspaces: this.#newReport() });
  }

  #tellWarm(): void {
    // The pool counts on an offer taking a container, and to say so at once would hold up the job's start.
    if (this.#isTaking) return void setTimeout(() => this.#tellWarm(), TELL_TAKEN_AFTER_MS).unref();
    const kept = this.#cache.entries.flatMap(({ session }) => session?.key ?? []);
    this.#link.send({
      type: "warm",
      agents: this.#agents.warmCounts(),
      sessions: [...new Set([...kept, ...this.#agents.waitingSessions()])].slice(-MAX_LIVE_SESSIONS),
    });
  }
}

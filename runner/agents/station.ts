/** One agent on this runner: its image, its warm containers, and what the pool is told of it. */
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "#protocol/errors.ts";
import type { AgentOffering } from "#protocol/link.ts";
import { PATHS } from "#protocol/shim.ts";
import { adapterFor, type ContainerAgent } from "../adapters/registry.ts";
import type { Egress, EgressPlan } from "../egress/egress.ts";
import type { Health } from "../health.ts";
import type { Host } from "../host.ts";
import { type Lease, LiveSessions } from "../sessions/live.ts";
import { withRepoBrokers } from "../workspace/access.ts";
import { type Forge, forgeThrough } from "../workspace/forge.ts";
import { AgentContainer, type Blueprint } from "./agent-container.ts";
import { configHash } from "./config-hash.ts";
import { probe } from "./probe.ts";
import { WarmPool } from "./warm-pool.ts";

export interface StationContext {
  host: Host;
  health: Health;
  egress: Egress;
  onOffering(): void;
  onWarm(): void;
}

const FIRST_RETRY_MS = 10_000;
const LONGEST_RETRY_MS = 15 * 60_000;

export class Station {
  readonly agent: ContainerAgent;
  offering: AgentOffering;
  readonly live: LiveSessions;
  readonly #context: StationContext;
  readonly #forge: Forge;
  #stock: { blueprint: Blueprint; pool: WarmPool<AgentContainer> } | undefined;
  /** Preparations take turns. */
  #work: Promise<unknown> = Promise.resolve();
  #egress: EgressPlan | undefined;
  /** A pool stands for one image and launch, so a probe that passed holds for as long as it does. */
  #probed: WarmPool<AgentContainer> | undefined;
  #recovering = false;
  #closed = false;
  #retry: NodeJS.Timeout | undefined;
  #retryMs = FIRST_RETRY_MS;

  constructor(agent: ContainerAgent, context: StationContext) {
    this.agent = agent;
    this.#context = context;
    this.#forge = forgeThrough(context.egress);
    this.live = new LiveSessions(() => context.onWarm());
    this.offering = { id: agent.id, state: "preparing", config_hash: configHash(agent) };
  }

  get warm(): number {
    return this.#stock?.pool.size ?? 0;
  }

  /** Undefined unless the agent is ready. */
  take(session?: string): Lease | undefined {
    const pool = this.offering.state === "ready" ? this.#stock?.pool : undefined;
    return pool && this.live.lease(session, () => pool.take());
  }

  refill(): void {
    this.#stock?.pool.refill();
  }

  /** Brings the image and the warm containers up to date. Never rejects: the offering says how it went. */
  async prepare(): Promise<void> {
    await (this.#work = this.#work.then(() => this.#stockUp().catch((error: unknown) => this.#giveUp(error))));
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#retry);
    await Promise.all([this.#stock?.pool.empty(), this.live.close()]);
  }

  /** Resolves once no preparation is under way. */
  async idle(): Promise<void> {
    await this.#work;
  }

  async #stockUp(): Promise<void> {
    const { agent } = this;
    const { health } = this.#context;
    clearTimeout(this.#retry);
    if (this.#closed || health.problem) return;
    const egress = (this.#egress ??= await this.#context.egress.plan(withRepoBrokers(agent), PATHS.runner));
    if (egress.missing.length > 0) {
      const detail = `Set ${egress.missing.join(", ")} in the runner's environment.`;
      this.#context.host.logger.warn(`The agent ${agent.id} needs credentials. ${detail}`);
      return this.#offer("needs_credentials", detail.slice(0, 2000));
    }
    const adapter = await adapterFor(agent, this.#context.host.stateDir);
    const runtime = agent.runtime ?? health.runtime;
    const runtimeName = await health.prove(runtime);
    const image = await health.images.forAgent(agent);
    const megabytes = agent.workspace?.disk_mb;
    const disk = megabytes ? { megabytes, meterImage: (await health.images.base()).id } : undefined;
    const spec = { image, shimVolume: health.shimVolume, limits: agent.limits, disk, runtime };
    if (this.#closed) return;
    const pool = this.#poolFor({
      agent,
      adapter,
      egress,
      forge: this.#forge,
      spec,
      runtime: runtimeName,
    });
    if ("probe" in agent && agent.probe && this.#probed !== pool) {
      const answer = await probe(await pool.take());
      if (answer.state === "unreachable") throw new Error(answer.detail);
      if (answer.state === "needs_credentials") return this.#offer(answer.state, answer.detail);
      this.#probed = pool;
    }
    // An agent that failed must show that it starts, even if it keeps nothing warm.
    if (agent.warm === 0 && this.#recovering) await (await pool.take()).remove();
    if (!this.#closed) await pool.keep(agent.warm, agent.max_warm);
    this.#recovering = false;
    this.#retryMs = FIRST_RETRY_MS;
    this.#offer("ready");
  }

  #poolFor(blueprint: Blueprint): WarmPool<AgentContainer> {
    if (this.#stock && isDeepStrictEqual(this.#stock.blueprint, blueprint)) return this.#stock.pool;
    void this.#stock?.pool.empty();
    const pool = new WarmPool({
      start: () => AgentContainer.start(this.#context.health.containers, blueprint),
      onChange: () => this.#context.onWarm(),
      onFailure: (error) => void this.#recover(error),
    });
    this.#stock = { blueprint, pool };
    return pool;
  }

  async #recover(error: unknown): Promise<void> {
    if (this.#closed || this.offering.state !== "ready") return;
    this.#context.host.logger.warn({ agent: this.agent.id }, `A container did not start: ${messageOf(error)}`);
    this.#recovering = true;
    this.#offer("preparing");
    if (await this.#context.health.verify()) await this.prepare();
  }

  /** If the machine is at fault the runner says so, and prepares every agent again when that has passed. */
  async #giveUp(error: unknown): Promise<void> {
    this.#recovering = true;
    if (this.offering.state === "ready") this.#offer("preparing");
    await this.#stock?.pool.empty();
    if (this.#closed || !(await this.#context.health.verify()) || this.#closed) return;
    this.#context.host.logger.error(`The agent ${this.agent.id} cannot run. ${messageOf(error)}`);
    this.#offer("unreachable", messageOf(error).slice(0, 2000));
    this.#retry = setTimeout(() => void this.prepare(), this.#retryMs);
    this.#retryMs = Math.min(this.#retryMs * 3, LONGEST_RETRY_MS);
  }

  #offer(state: AgentOffering["state"], detail?: string): void {
    this.offering = { ...this.offering, state, detail };
    this.#context.onOffering();
  }
}

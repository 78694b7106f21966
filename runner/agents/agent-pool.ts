/** One agent on this runner: its image, its warm containers, and what the pool is told of it. */
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "#protocol/errors.ts";
import type { AgentOffering } from "#protocol/link.ts";
import { PATHS } from "#protocol/shim.ts";
import { adapterFor, type ContainerAgent } from "../adapters/registry.ts";
import type { Egress, EgressPlan } from "../egress/egress.ts";
import type { Health } from "../health.ts";
import type { Host } from "../host.ts";
import { askedImage } from "../workspace/asked-image.ts";
import type { WorkspaceCache } from "../workspace/cache.ts";
import { AgentContainer } from "./agent-container.ts";
import type { Blueprint } from "./blueprint.ts";
import { configHash } from "../config-hash.ts";
import { Lease } from "./lease.ts";
import { probe } from "./probe.ts";
import { RepoPools } from "./repo-pools.ts";
import { readSkills } from "./team-skills.ts";
import { WaitingContainers } from "./waiting.ts";
import { WarmPool } from "./warm-pool.ts";

export interface AgentPoolContext {
  host: Host;
  health: Health;
  egress: Egress;
  cache: WorkspaceCache;
  /** No run will come, so nothing is prepared or started until it is asked for. */
  onDemand?: boolean;
  /** How many runs the runner takes at once. */
  concurrency(this: void): number;
  onOffering(): void;
  onWarm(): void;
}

const FIRST_RETRY_MS = 10_000;
const LONGEST_RETRY_MS = 15 * 60_000;

/** What is kept ready for one image and launch. */
interface Stock {
  blueprint: Blueprint;
  /** Containers with no checkout. An agent that has repositories uses them only to be probed. */
  plain: WarmPool<AgentContainer>;
  repos: RepoPools;
}

export class AgentPool {
  readonly agent: ContainerAgent;
  offering: AgentOffering;
  readonly waiting: WaitingContainers;
  readonly #context: AgentPoolContext;
  #stock: Stock | undefined;
  /** Preparations take turns. */
  #work: Promise<unknown> = Promise.resolve();
  #egress: EgressPlan | undefined;
  /** The warm pool whose probe passed. A new image or launch makes a new pool, which is probed again. */
  #probed: WarmPool<AgentContainer> | undefined;
  #recovering = false;
  #closed = false;
  #retry: NodeJS.Timeout | undefined;
  #retryMs = FIRST_RETRY_MS;

  constructor(agent: ContainerAgent, context: AgentPoolContext) {
    this.agent = agent;
    this.#context = context;
    this.waiting = new WaitingContainers(agent, () => context.onWarm());
    this.offering = { id: agent.id, state: "preparing", config_hash: configHash(agent) };
  }

  get warm(): number {
    return this.#stock ? this.#stock.plain.size + this.#stock.repos.warm : 0;
  }

  /** Its own image, and those of its repositories. */
  get imageNames(): string[] {
    return this.#stock ? [this.#stock.blueprint.spec.image.name, ...this.#stock.repos.imageNames] : [];
  }

  /** Undefined until the agent has an image. */
  get repos(): RepoPools | undefined {
    return this.#stock?.repos;
  }

  /** Undefined unless the agent is ready. */
  lease(session?: string): Lease | undefined {
    if (this.offering.state !== "ready" || !this.#stock) return undefined;
    const { blueprint, plain, repos } = this.#stock;
    const { health, cache } = this.#context;
    const { containers, volumes } = health;
    const sources = {
      takePlain: () => plain.take(),
      putOffRefill: () => plain.putOffRefill(),
      repo: repos.use.bind(repos),
    };
    return new Lease({ blueprint, containers, volumes, cache, waiting: this.waiting, ...sources }, session);
  }

  refill(): void {
    this.#stock?.plain.refill();
    this.#stock?.repos.refill();
  }

  /** Brings the image and the warm containers up to date. Never rejects: the offering says how it went. */
  async prepare(): Promise<void> {
    await (this.#work = this.#work.then(() => this.#stockUp().catch((error: unknown) => this.#giveUp(error))));
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#retry);
    await Promise.all([this.#stock?.plain.empty(), this.#stock?.repos.close(), this.waiting.close()]);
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
    const egress = (this.#egress ??= await this.#context.egress.plan(agent, PATHS.runner, { agentId: agent.id }));
    const { missing, unusable } = egress;
    if (missing.length > 0 || unusable) {
      const detail = missing.length > 0 ? `Set ${missing.join(", ")} in the runner's environment.` : `${unusable}.`;
      this.#context.host.logger.warn(`The agent ${agent.id} needs credentials. ${detail}`);
      return this.#offer("needs_credentials", detail.slice(0, 2000));
    }
    const adapter = await adapterFor(agent, this.#context.host.stateDir);
    const skills = "trust_workspace" in agent ? readSkills(agent.skills) : [];
    const runtime = agent.runtime ?? health.runtime;
    const runtimeName = await health.prove(runtime);
    const image = await health.images.forAgent(agent);
    const spec = { image, limits: agent.limits, diskMb: agent.workspace?.disk_mb, runtime };
    const problems = await egress.findIndexes(askedImage(health.containers, spec));
    for (const problem of problems) this.#context.host.logger.warn({ agent: agent.id }, problem);
    if (this.#closed) return;
    const { plain: pool, repos } = this.#stockFor({ agent, adapter, egress, spec, skills, runtime: runtimeName });
    const warm = agent.workspace?.repos.length ? 0 : agent.warm;
    if (this.#context.onDemand) return;
    if ("probe" in agent && agent.probe && this.#probed !== pool) {
      const answer = await probe(await pool.take());
      if (answer.state === "unreachable") throw new Error(answer.detail);
      if (answer.state === "needs_credentials") return this.#offer(answer.state, answer.detail);
      this.#probed = pool;
    }
    // An agent that failed must show that it starts, even if it keeps nothing warm.
    if (warm === 0 && this.#recovering) await (await pool.take()).remove();
    if (this.#closed) return;
    if (agent.workspace?.repos.length) repos.prepareAhead();
    else await pool.keep(warm, agent.max_warm);
    this.#recovering = false;
    this.#retryMs = FIRST_RETRY_MS;
    this.#offer("ready");
  }

  #stockFor(blueprint: Blueprint): Stock {
    const { health, egress, cache, host, onDemand, concurrency } = this.#context;
    if (this.#stock && isDeepStrictEqual(this.#stock.blueprint, blueprint)) return this.#stock;
    void this.#stock?.plain.empty();
    void this.#stock?.repos.close();
    const onWarm = (): void => this.#context.onWarm();
    const onFailure = (error: unknown): void => void this.#recover(error);
    const plain = new WarmPool({
      async start() {
        const { diskMb } = blueprint.spec;
        const disk = diskMb ? await health.volumes.create([PATHS.workspace], undefined, undefined, diskMb) : undefined;
        return AgentContainer.start(health, blueprint, { disk });
      },
      onChange: onWarm,
      onFailure,
    });
    const repos = new RepoPools(blueprint, {
      health,
      egress,
      cache,
      logger: host.logger,
      onDemand,
      concurrency,
      onWarm,
      onFailure,
    });
    return (this.#stock = { blueprint, plain, repos });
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
    await this.#stock?.plain.empty();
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

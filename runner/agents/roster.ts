/** The agents of this runner's pool, kept in step with the config. */
import { isDeepStrictEqual } from "node:util";
import type { Config } from "#protocol/config/config.ts";
import type { AgentOffering } from "#protocol/link.ts";
import { runsInContainer } from "../adapters/registry.ts";
import { Station, type StationContext } from "./station.ts";

export class Roster {
  readonly #context: StationContext;
  #stations = new Map<string, Station>();
  readonly #retiring = new Set<Promise<unknown>>();

  constructor(context: StationContext) {
    this.#context = context;
  }

  get(agentId: string): Station | undefined {
    return this.#stations.get(agentId);
  }

  offerings(): AgentOffering[] {
    return [...this.#stations.values()].map((station) => station.offering);
  }

  warmCounts(): Record<string, number> {
    return Object.fromEntries([...this.#stations].map(([id, station]) => [id, station.warm]));
  }

  liveSessions(): string[] {
    return [...this.#stations.values()].flatMap((station) => station.live.sessions);
  }

  /** An agent whose config is unchanged keeps its warm containers. A run under way keeps the config it began with. */
  update(config: Config): void {
    const previous = this.#stations;
    const agents = config.agents.filter(runsInContainer).filter((agent) => agent.pool === config.runner.pool);
    this.#stations = new Map();
    for (const agent of agents) {
      const known = previous.get(agent.id);
      const unchanged = known && isDeepStrictEqual(known.agent, agent);
      if (unchanged) previous.delete(agent.id);
      this.#stations.set(agent.id, unchanged ? known : new Station(agent, this.#context));
    }
    for (const station of previous.values()) this.#retire(station);
    this.#context.onOffering();
    this.#context.onWarm();
  }

  async prepare(): Promise<void> {
    await Promise.all([...this.#stations.values()].map((station) => station.prepare()));
  }

  /** Resolves once no warm container is left and no preparation is under way. */
  async close(): Promise<void> {
    for (const station of this.#stations.values()) this.#retire(station);
    await Promise.all(this.#retiring);
  }

  #retire(station: Station): void {
    const retiring = Promise.all([station.close(), station.idle()]).finally(() => this.#retiring.delete(retiring));
    this.#retiring.add(retiring);
  }
}

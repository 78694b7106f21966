/** What an operator can do with a runner's cached workspaces, through `sallyport workspaces`. */
import { z } from "zod";
import type { Config } from "#protocol/config/config.ts";
import { SallyportError } from "#protocol/errors.ts";
import { namedRepos, repoConfig } from "#protocol/config/workspace.ts";
import { listedRepo } from "#protocol/repos.ts";
import { MAX_REPORTED_REPOS, type WorkspaceReport } from "#protocol/workspaces.ts";
import type { AgentPool } from "./agents/agent-pool.ts";
import { AgentPools } from "./agents/agent-pools.ts";
import { explain } from "./agents/repo-pool.ts";
import { callRunner, type Control } from "./control.ts";
import { Egress } from "./egress/egress.ts";
import { Health } from "./health.ts";
import type { Host } from "./host.ts";
import type { Volumes } from "./sandbox/backend.ts";
import { findBackend } from "./sandbox/backends.ts";
import type { LayerCache } from "./sessions/layer-cache.ts";
import { openState } from "./state.ts";
import { type CacheEntry, sparesOf, WorkspaceCache } from "./workspace/cache.ts";

const filterSchema = z
  .object({ agent: z.string(), repo: z.string(), kind: z.enum(["clone", "prepared", "session"]) })
  .partial();
export type WorkspaceFilter = z.infer<typeof filterSchema>;

const REQUESTS = ["list", "prepare", "clear"] as const;
type Request = (typeof REQUESTS)[number];

export interface WorkspaceInfo extends Pick<CacheEntry, "kind" | "repo" | "agent" | "branch" | "commit" | "megabytes"> {
  session?: string;
  /** Copies that are made ahead of demand, each of the same size. */
  copies: number;
  used_at: string;
}

export interface WorkspaceList {
  workspaces: WorkspaceInfo[];
  used_mb: number;
  cache_mb: number;
  /** Copies of sessions' layers, which are in the state folder and no part of `used_mb`. */
  layers_mb: number;
}

export interface Prepared {
  agent: string;
  repo: string;
  commit?: string;
  error?: string;
}

function infoOf(entry: CacheEntry): WorkspaceInfo {
  const { kind, repo, agent, branch, commit, megabytes, session, usedAt } = entry;
  const used_at = new Date(usedAt).toISOString();
  return { kind, repo, agent, branch, commit, megabytes, session: session?.key, copies: sparesOf(entry), used_at };
}

export class Workspaces {
  readonly #cache: WorkspaceCache;
  readonly #agents: AgentPools;
  readonly #volumes: Volumes;
  readonly #layerCache: LayerCache | undefined;

  /** Only a runner that takes jobs has copies of layers. */
  constructor(cache: WorkspaceCache, agents: AgentPools, volumes: Volumes, layerCache?: LayerCache) {
    this.#cache = cache;
    this.#agents = agents;
    this.#volumes = volumes;
    this.#layerCache = layerCache;
  }

  /** Answers the commands of other processes. */
  serve(control: Control): void {
    for (const name of REQUESTS) control.serve(`workspaces.${name}`, (body) => this[name](filterSchema.parse(body)));
  }

  /** Most recently used first. */
  async list(filter: WorkspaceFilter = {}): Promise<WorkspaceList> {
    const workspaces = (await this.#matching(filter)).map(infoOf).reverse();
    const layers_mb = this.#layerCache?.usedMb ?? 0;
    return { workspaces, used_mb: this.#cache.usedMb, cache_mb: this.#cache.limitMb, layers_mb };
  }

  /** What the gateway is told, for its console. */
  report(cache_mb: number): WorkspaceReport {
    const repos = this.#agents.all.flatMap((pool) => pool.repos?.reports ?? []);
    return {
      repos: repos.slice(0, MAX_REPORTED_REPOS),
      omitted: Math.max(0, repos.length - MAX_REPORTED_REPOS),
      sessions: this.#cache.entries.filter(({ kind }) => kind === "session").length,
      used_mb: this.#cache.usedMb,
      cache_mb,
    };
  }

  /** Brings each repository that the config names up to date, or the one that is asked for, one after another. */
  async prepare({ agent: id, repo }: WorkspaceFilter = {}): Promise<Prepared[]> {
    const results: Prepared[] = [];
    for (const pool of this.#agents.all.filter(
      ({ agent }) => (id ?? agent.id) === agent.id && agent.workspace?.repos.length,
    )) {
      results.push(...(await prepareAgent(pool, repo)));
    }
    if (results.length > 0) return results;
    const hint =
      "Only repositories in an agent's `workspace.repos` are prepared. Under a wildcard, name one with --repo.";
    throw new SallyportError("not_found", "No agent of this runner has such a repository.", hint);
  }

  /** Gives what it removed. A session keeps what its layers hold, and a workspace that a run is using stays. */
  async clear(filter: WorkspaceFilter = {}): Promise<WorkspaceInfo[]> {
    const entries = await this.#matching(filter);
    const removed = entries.map(infoOf);
    for (const entry of entries) this.#cache.drop(entry);
    // Layers are copied only for sessions with no repository.
    if (!filter.repo && (filter.kind ?? "session") === "session") await this.#layerCache?.clear(filter.agent);
    await this.#volumes.removalsDone();
    return removed;
  }

  async #matching({ agent, repo, kind }: WorkspaceFilter): Promise<CacheEntry[]> {
    await this.#cache.loaded;
    return this.#cache.entries.filter(
      (entry) =>
        (agent ?? entry.agent) === entry.agent &&
        (kind ?? entry.kind) === entry.kind &&
        (!repo || listedRepo([entry.repo], repo)),
    );
  }
}

async function prepareAgent(pool: AgentPool, wanted: string | undefined): Promise<Prepared[]> {
  const { id: agent, workspace } = pool.agent;
  await pool.prepare();
  const results: Prepared[] = [];
  for (const config of wanted ? [repoConfig(workspace, wanted) ?? []].flat() : namedRepos(workspace)) {
    try {
      if (!pool.repos) throw new Error(pool.offering.detail ?? "The runner cannot start containers.");
      const { commit } = await pool.repos.use(config).refresh();
      results.push({ agent, repo: config.repo, commit });
    } catch (error) {
      results.push({ agent, repo: config.repo, error: explain(error) });
    }
  }
  return results;
}

/** With no runner on the state folder, this process does the work: it starts no agent, and dials no gateway. */
async function withOwnRunner<Result>(
  options: Omit<Host, "signal">,
  config: Config,
  startsContainers: boolean,
  use: (workspaces: Workspaces) => Promise<Result>,
): Promise<Result> {
  const stopping = new AbortController();
  const host = { ...options, signal: stopping.signal };
  const backendFor = await findBackend(host, config.runner);
  const { id, control } = await openState(host.stateDir);
  const nothing = (): void => {};
  const health = new Health(host, backendFor(id), nothing);
  const cache = new WorkspaceCache(host.stateDir, health.volumes, host.logger, nothing);
  const agents = new AgentPools({
    host,
    health,
    cache,
    egress: new Egress(host),
    onOffering: nothing,
    onWarm: nothing,
    onDemand: true,
    concurrency: () => 0,
  });
  try {
    await cache.loaded;
    cache.limitMb = config.runner.cache_mb;
    if (startsContainers) {
      health.runtime = config.runner.runtime;
      if (!(await health.verify())) throw new SallyportError("sandbox_error", health.problem ?? "The engine failed.");
      await health.volumes.removeLeftovers();
      agents.update(config);
    }
    return await use(new Workspaces(cache, agents, health.volumes));
  } finally {
    stopping.abort();
    await agents.close();
    await cache.idle();
    await health.removalsDone();
    await control.close();
  }
}

/** Asks the runner that uses the state folder, or stands in for it. */
export async function askWorkspaces<Name extends Request>(
  host: Omit<Host, "signal">,
  config: Config,
  name: Name,
  filter: WorkspaceFilter,
): Promise<Awaited<ReturnType<Workspaces[Name]>>> {
  const answer = await callRunner(host.stateDir, `workspaces.${name}`, filter).catch((error: unknown) => {
    if (!(error instanceof SallyportError) || error.code !== "no_runner") throw error;
    return withOwnRunner<unknown>(host, config, name === "prepare", (workspaces) => workspaces[name](filter));
  });
  return answer as Awaited<ReturnType<Workspaces[Name]>>;
}

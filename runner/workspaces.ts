/** What an operator can do with a runner's cached workspaces, through `sallyport workspaces`. */
import { messageOf, SallyportError } from "#protocol/errors.ts";
import { namedRepos, repoConfig } from "#protocol/config/workspace.ts";
import { listedRepo } from "#protocol/repos.ts";
import type { AgentPool } from "./agents/agent-pool.ts";
import type { AgentPools } from "./agents/agent-pools.ts";
import type { Volumes } from "./sandbox/volumes.ts";
import { type CacheEntry, sparesOf, type WorkspaceCache } from "./workspace/cache.ts";

export interface WorkspaceFilter {
  agent?: string;
  repo?: string;
  kind?: CacheEntry["kind"];
}

export interface WorkspaceInfo extends Pick<CacheEntry, "kind" | "repo" | "agent" | "branch" | "commit" | "megabytes"> {
  session?: string;
  /** Copies for warm containers, each of the same size. */
  copies: number;
  used_at: string;
}

export interface WorkspaceList {
  workspaces: WorkspaceInfo[];
  used_mb: number;
  cache_mb: number;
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

  constructor(cache: WorkspaceCache, agents: AgentPools, volumes: Volumes) {
    this.#cache = cache;
    this.#agents = agents;
    this.#volumes = volumes;
  }

  /** Most recently used first. */
  async list(filter: WorkspaceFilter = {}): Promise<WorkspaceList> {
    const workspaces = (await this.#matching(filter)).map(infoOf).reverse();
    return { workspaces, used_mb: this.#cache.usedMb, cache_mb: this.#cache.limitMb };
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

  /** Gives what it removed. A session loses only its ignored files, and a workspace that a run is using stays. */
  async clear(filter: WorkspaceFilter = {}): Promise<WorkspaceInfo[]> {
    const entries = await this.#matching(filter);
    const removed = entries.map(infoOf);
    for (const entry of entries) this.#cache.drop(entry);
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
  await pool.idle();
  const results: Prepared[] = [];
  for (const config of wanted ? [repoConfig(workspace, wanted) ?? []].flat() : namedRepos(workspace)) {
    try {
      if (!pool.repos) throw new Error(pool.offering.detail ?? "The runner cannot start containers.");
      const { commit } = await pool.repos.use(config).refresh();
      results.push({ agent, repo: config.repo, commit });
    } catch (error) {
      const hint = error instanceof SallyportError && error.hint;
      results.push({ agent, repo: config.repo, error: [messageOf(error), hint].filter(Boolean).join("\n") });
    }
  }
  return results;
}

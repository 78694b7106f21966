/** The container that one job has, from its offer to its outcome, and what stays of it for the session's next turn. */
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { RepoConfig } from "#protocol/config/workspace.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import { type CacheEntry, cacheKey, type CacheRecord, type WorkspaceCache } from "../workspace/cache.ts";
import type { Audience } from "../workspace/installer.ts";
import { AgentContainer, type Machine } from "./agent-container.ts";
import type { Blueprint } from "./blueprint.ts";
import type { RepoPool } from "./repo-pool.ts";
import { sessionFolders } from "./session-folders.ts";
import type { Waiting, WaitingContainers } from "./waiting.ts";

/** Long enough for the next turn's container to start before the disk is flushed and measured. */
const SETTLE_AFTER_MS = 1500;

/** Where an agent's containers come from. */
export interface Supply extends Machine {
  blueprint: Blueprint;
  cache: WorkspaceCache;
  waiting: WaitingContainers;
  /** A container with no checkout. */
  takePlain(): Promise<AgentContainer>;
  putOffRefill(): void;
  repo(config: RepoConfig): RepoPool;
}

/** A session, and its last saved turn. */
export interface SessionTurn {
  key: string;
  turn: string;
}

/** What a container's disk was when the job got it. */
export type DiskState = Pick<
  CacheRecord,
  "settings" | "megabytes" | "commit" | "branch" | "isWhole" | "installed" | "session"
>;

/** What it is after a turn: see `session` in the cache's records. */
export type KeptDisk = DiskState & { installHash: string; isSaved: boolean };

export class Lease {
  /** Rejects if the machine cannot start a container now. One with a checkout is chosen only once the job is known. */
  readonly ready: Promise<unknown>;
  readonly blueprint: Blueprint;
  readonly #supply: Supply;
  /** Set aside at the offer. */
  #reserved: (Waiting & { session?: string }) | undefined;
  #container: AgentContainer | undefined;
  #released = false;
  /** The container lives on, for its session. */
  #isWaiting = false;

  constructor(supply: Supply, session: string | undefined) {
    this.#supply = supply;
    this.blueprint = supply.blueprint;
    this.ready = Promise.resolve();
    if (supply.blueprint.agent.workspace?.repos.length) return;
    const waiting = session === undefined ? undefined : supply.waiting.take(session);
    const container = waiting?.container ?? supply.takePlain();
    this.ready = container;
    this.#reserved = {
      container: container.catch(() => undefined),
      turn: waiting?.turn ?? "",
      session: waiting && session,
    };
  }

  get container(): AgentContainer | undefined {
    return this.#container;
  }

  repo(config: RepoConfig): RepoPool {
    return this.#supply.repo(config);
  }

  /** Lets the job restore its session before the next warm container is started. */
  putOffRefill(): void {
    this.#supply.putOffRefill();
  }

  /** The session's live container, if the session has not moved on elsewhere since, or else a fresh one. */
  async takePlain(session: SessionTurn | undefined): Promise<AgentContainer> {
    const reserved = this.#reserved;
    this.#reserved = undefined;
    const container = await reserved?.container;
    const isCurrent = !reserved?.session || (reserved.session === session?.key && reserved.turn === session.turn);
    const hasDied = container?.hasServed && container.ended.aborted;
    if (container && isCurrent && !hasDied) return this.#hold(container);
    void container?.remove();
    return this.#hold(await this.#supply.takePlain());
  }

  /** A container on the disk that the session's last turn left here. One that any other turn left is removed. */
  async takeKept(
    config: RepoConfig,
    session: SessionTurn,
  ): Promise<{ container: AgentContainer; disk: DiskState } | undefined> {
    const { cache, waiting } = this.#supply;
    const { blueprint, preparation } = await this.repo(config).setup();
    const entry = await cache.get(cacheKey("session", session.key));
    if (!entry) return undefined;
    if (entry.session?.turn !== session.turn || entry.settings !== preparation.settings) {
      cache.drop(entry);
      return undefined;
    }
    const waited = waiting.take(session.key);
    await cache.take(entry);
    let container = await waited?.container;
    try {
      if (!container || container.ended.aborted || container.blueprint !== blueprint) {
        await container?.remove();
        container = await this.#resume(blueprint, entry);
      }
    } catch (error) {
      void this.#supply.volumes.remove(entry.disk);
      throw error;
    }
    container.ownsDisk = true;
    return { container: this.#hold(container), disk: entry };
  }

  /** A container on a new copy of the repository's prepared workspace, in place of any that the job had. */
  async takeCopy(
    config: RepoConfig,
    run: Audience,
    options: Parameters<RepoPool["take"]>[1],
  ): Promise<{ container: AgentContainer; disk: DiskState }> {
    void this.#container?.remove();
    this.#container = undefined;
    const pool = this.repo(config);
    const { settings } = (await pool.setup()).preparation;
    const { container, source } = await pool.take(run, options);
    return { container: this.#hold(container), disk: { ...source, settings } };
  }

  /** A new container on the disk of one that has died, so that its work can still be read. */
  async replace(dead: AgentContainer): Promise<AgentContainer> {
    const { disk, blueprint } = dead;
    dead.ownsDisk = false;
    await dead.remove();
    return this.#hold(await AgentContainer.start(this.#supply, blueprint, { disk }));
  }

  /**
   * The turn is saved. A live container now waits for the next one. A checkout stays in the cache, and unless the
   * container lives on, a new one is started on it.
   */
  keep(session: SessionTurn, isLive: boolean, disk?: KeptDisk): void {
    const { cache, waiting } = this.#supply;
    const container = this.#container;
    if (!container) return;
    const { blueprint } = container;
    container.hasServed = true;
    this.#isWaiting =
      isLive && (!blueprint.repo || !!disk) && waiting.add(session.key, session.turn, () => Promise.resolve(container));
    if (!disk || !container.disk || !container.ownsDisk || !blueprint.repo) return;

    container.ownsDisk = false;
    const gone = this.#isWaiting ? undefined : container.remove();
    const entry = cache.add({
      key: cacheKey("session", session.key),
      kind: "session",
      repo: blueprint.repo.repo,
      agent: blueprint.agent.id,
      settings: disk.settings,
      disk: container.disk,
      megabytes: disk.megabytes,
      installed: disk.installed,
      // What a live container still runs may change its files after they were saved.
      session: { ...session, installHash: disk.installHash, isSaved: disk.isSaved && !isLive },
      onDrop: () => waiting.discard(session.key, session.turn),
    });
    if (!isLive) waiting.add(session.key, session.turn, () => this.#resume(blueprint, entry, gone));
    const atRest = gone ?? (container.ended.aborted ? undefined : once(container.ended, "abort"));
    void cache.locked(entry.key, () => this.#settle(entry, blueprint, atRest));
  }

  /** Removes the container, unless it was kept. Resolves once it is gone. */
  async release(): Promise<void> {
    const reserved = this.#reserved;
    this.#released = true;
    this.#reserved = undefined;
    await Promise.all([
      this.#isWaiting || this.#container?.remove(),
      reserved?.container.then((container) => container?.remove()),
    ]);
  }

  /** A job that was stopped meanwhile has no use for it. */
  #hold(container: AgentContainer): AgentContainer {
    if (!this.#released) return (this.#container = container);
    void container.remove();
    throw new SallyportError("cancelled", "The run has ended.");
  }

  async #resume(blueprint: Blueprint, { disk, session }: CacheEntry, after?: Promise<void>): Promise<AgentContainer> {
    const [container] = await Promise.all([
      AgentContainer.start(this.#supply, blueprint, { disk, resumes: true }),
      after,
    ]);
    const folders = sessionFolders(blueprint);
    container.snapshots.inStep = false;
    if (!folders || !session?.isSaved) return container;
    // If this fails, the next layer holds everything.
    await container.snapshots
      .adopt({ roots: [...folders.state, ...folders.workspace], guide: folders.guide })
      .catch(() => {});
    return container;
  }

  /** Only now would the disk outlast the runner. One that is over its limit, or holds a secret, is not kept at all. */
  async #settle(entry: CacheEntry, { egress, spec }: Blueprint, atRest: Promise<unknown> | undefined): Promise<void> {
    const { cache, volumes } = this.#supply;
    await atRest;
    if (cache.has(entry)) await sleep(SETTLE_AFTER_MS);
    if (!cache.has(entry)) return;
    try {
      const megabytes = await volumes.settle(entry.disk, egress.exposedValues);
      if (megabytes === undefined) cache.drop(entry, "it holds the value of an exposed secret");
      else if (megabytes > (spec.diskMb ?? Infinity)) cache.drop(entry, "it is over workspace.disk_mb");
      else await cache.save(entry, { megabytes });
    } catch (error) {
      cache.drop(entry, `it could not be measured: ${messageOf(error)}`);
    }
  }
}

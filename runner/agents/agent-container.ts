/** A container made ready for one agent. Until it is given a job it has no egress. */
import { posix } from "node:path";
import type { Duplex } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import { PATHS } from "#protocol/shim.ts";
import { TOOLS_PORT } from "#protocol/tools.ts";
import type { AgentProcess, Launch, LaunchFile, LaunchOptions } from "../adapters/adapter.ts";
import type { RunEgress } from "../egress/egress.ts";
import type { Container, Containers, Disk, Volumes } from "../sandbox/backend.ts";
import { ShimClient } from "../sandbox/shim-client.ts";
import { Snapshots } from "../sessions/snapshots.ts";
import { pullRequestTool } from "../tools/pull-request.ts";
import { Toolbox } from "../tools/toolbox.ts";
import { askedImage } from "../workspace/asked-image.ts";
import { placeInCheckout } from "../workspace/place.ts";
import { type Draft, draftGuide } from "../workspace/proposal.ts";
import type { Shell } from "../workspace/shell.ts";
import type { Checkout } from "../workspace/state.ts";
import { type Blueprint, environmentOf, stateFoldersOf } from "./blueprint.ts";
import { GUIDE_ORIGINAL, guidePathOf, guideText } from "./guide.ts";
import { sessionFolders } from "./session-folders.ts";
import { placeRepoSkills, placeTeamSkills, skillFoldersOf } from "./skills.ts";

const FURNISHED_WITHIN_MS = 60_000;

export interface Machine {
  containers: Containers;
  volumes: Volumes;
}

export interface StartOptions {
  disk?: Disk;
  /** The disk holds a session's earlier turns, so it outlasts the container, and the agent's memory is on it. */
  resumes?: boolean;
}

const isInWorkspace = ({ path }: LaunchFile): boolean => path.startsWith(`${PATHS.workspace}/`);

export class AgentContainer {
  readonly blueprint: Blueprint;
  readonly sandbox: ShimClient;
  readonly env: Record<string, string>;
  /** Aborts, with a `SallyportError`, when the container can no longer be used. */
  readonly ended: AbortSignal;
  readonly snapshots: Snapshots;
  readonly tools: Toolbox;
  readonly disk: Disk | undefined;
  /** Whether the disk is removed with the container. */
  ownsDisk: boolean;
  /** It has run an earlier turn of its session, and what that started may still be running. */
  hasServed = false;
  /** The pull request of the turn under way, which the agent words with a tool. */
  draft: Draft | undefined;
  readonly #container: Container;
  readonly #machine: Machine;
  #isWatched = false;
  #guide: string;
  #placed: LaunchFile[] = [];
  #egress: RunEgress | undefined;
  /** A process that was started before its job. A held one runs its program only when it is released. */
  #early: { launch: Launch; process: AgentProcess; release?: () => void } | undefined;
  /** The last turn's process, until it exits. */
  #serving: { model: string | undefined; process: AgentProcess } | undefined;

  private constructor(blueprint: Blueprint, container: Container, machine: Machine, options: StartOptions) {
    this.blueprint = blueprint;
    this.ended = container.shim.ended;
    this.disk = options.disk;
    this.ownsDisk = !options.resumes;
    this.#container = container;
    this.#machine = machine;
    this.#guide = guideText(blueprint);
    this.env = environmentOf(blueprint);
    this.snapshots = new Snapshots(container.shim);
    this.tools = new Toolbox(blueprint, blueprint.repo?.push ? [pullRequestTool(() => this.draft)] : []);
    this.sandbox = new ShimClient(container.shim, { env: this.env, outputFilter: blueprint.egress.maskStream });
  }

  /** A new disk that it is given goes with it, even if it fails to start. */
  static async start(machine: Machine, blueprint: Blueprint, options: StartOptions = {}): Promise<AgentContainer> {
    const { disk, resumes = false } = options;
    let container: Container | undefined;
    const tooSlow = setTimeout(() => container?.shim.end("The container was not ready in time."), FURNISHED_WITHIN_MS);
    try {
      container = await machine.containers.start({ ...blueprint.spec, disk });
      tooSlow.refresh();
      const started = new AgentContainer(blueprint, container, machine, options);
      await started.#furnish(resumes);
      return started;
    } catch (error) {
      await container?.remove();
      if (disk && !resumes) await machine.volumes.remove(disk);
      throw error;
    } finally {
      clearTimeout(tooSlow);
    }
  }

  async #furnish(resumes: boolean): Promise<void> {
    const launch = this.#describe({ model: this.blueprint.agent.model });
    const { ports, files } = this.blueprint.egress;
    if (this.disk?.[PATHS.home]) await this.#resetSettings(launch, resumes);
    await Promise.all([
      this.sandbox.listen([...ports, ...this.tools.ports], (port, connection) => this.#connect(port, connection)),
      ...files.map(({ path, content }) => this.sandbox.writeFile(path, content)),
      this.#place(launch),
      placeTeamSkills(this.sandbox, this.blueprint),
    ]);
    const hasSessions = sessionFolders(this.blueprint) !== undefined;
    // Restoring a session or preparing its workspace may end every process, so one is held only where neither happens.
    if (launch.startEarly ? !resumes : this.blueprint.adapter.canBeHeld && !hasSessions) await this.#startEarly(launch);
  }

  /** If it cannot start or does not last, the job launches it again and reports why. */
  async #startEarly(launch: Launch): Promise<void> {
    const { agent, adapter } = this.blueprint;
    const starting = launch.startEarly
      ? this.sandbox.spawn(launch).then((process) => ({ process }))
      : this.sandbox.hold(launch);
    const early = await starting.catch(() => undefined);
    if (!early) return;
    this.#early = { launch, ...early };
    early.process.exit.then(
      () => (this.#early = undefined),
      () => {},
    );
    if (launch.startEarly)
      adapter.prime?.(agent, this.#completed({ model: agent.model }), early.process).catch(() => this.#dropEarly());
  }

  /**
   * A HOME on disk holds what an install or an earlier turn left. In the folders that the program takes its settings
   * from, that could switch approvals off, so they are emptied of all but its memory.
   */
  async #resetSettings(launch: Launch, keepsMemory: boolean): Promise<void> {
    const paths = this.#filesFor(launch).flatMap(({ path }) => (path.startsWith(`${PATHS.home}/`) ? [path] : []));
    const folders = paths.map((path) => posix.dirname(path)).filter((folder) => folder !== PATHS.home);
    const memory = stateFoldersOf(this.blueprint) ?? [];
    // Claude Code has a file of settings beside its folder.
    const beside = folders.map((folder) => `${folder}.json`);
    const all = new Set([...folders, ...beside, ...paths, ...memory, ...skillFoldersOf(this.blueprint)]);
    if (all.size > 0) await this.snapshots.empty([...all], keepsMemory ? memory : []);
  }

  #dropEarly(): void {
    this.#early?.process.signal("SIGKILL").catch(() => {});
    this.#early = undefined;
  }

  /** The agent's process: the one that already waits, if it is what the job needs. */
  async launch(options: Omit<LaunchOptions, "env">): Promise<AgentProcess> {
    const { agent, adapter } = this.blueprint;
    const last = this.#serving;
    if (last && adapter.traits?.(agent).manyTurns && last.model === options.model) return last.process;
    await last?.process.signal("SIGKILL");
    const process = await this.#launchAnew(options);
    const forget = (): void => {
      if (this.#serving?.process === process) this.#serving = undefined;
    };
    this.#serving = { model: options.model, process };
    process.exit.then(forget, forget);
    return process;
  }

  async stopProcesses(): Promise<void> {
    this.#early = this.#serving = undefined;
    await this.sandbox.killAll();
  }

  /** Makes way for saved state: a process that started early may have begun its own there, and hold it open. */
  async vacate(folders: string[]): Promise<void> {
    if (folders.length === 0) return;
    await this.stopProcesses();
    await this.snapshots.empty(folders);
    this.#placed = this.#placed.filter(({ path }) => !folders.some((folder) => path.startsWith(`${folder}/`)));
  }

  async #launchAnew(options: Omit<LaunchOptions, "env">): Promise<AgentProcess> {
    const launch = this.#describe(options);
    const early = this.#early;
    this.#early = undefined;
    const fits = early && isDeepStrictEqual(early.launch, launch);
    if (!fits) await early?.process.signal("SIGKILL");
    await this.#place(launch);
    if (!fits) return this.sandbox.spawn(launch);
    early.release?.();
    return early.process;
  }

  /** Sends the running program what Ctrl-C would, and resolves when it has exited. */
  async interrupt(): Promise<void> {
    const process = this.#serving?.process;
    await process?.signal("SIGINT");
    await process?.exit;
  }

  /** Gives it a job: it reaches what its agent may until `egress` is closed, and from now on its disk is measured. */
  open(egress: RunEgress): void {
    const { diskMb } = this.blueprint.spec;
    const { shim } = this.#container;
    this.#egress = egress;
    egress.presets.serveImage(askedImage(this.#machine.containers, this.blueprint.spec));
    if (this.disk && diskMb && !this.#isWatched)
      this.#machine.volumes.watch(this.disk, diskMb, this.ended, (why) => shim.end(why));
    this.#isWatched = true;
  }

  /**
   * Once the checkout is there: names it in the guide, puts in it the files that belong in the working folder, and offers
   * its skills.
   */
  async introduce(checkout: Checkout, emit: Shell["emit"]): Promise<void> {
    this.#guide = guideText(this.blueprint, checkout) + (this.draft ? `\n${draftGuide(this.draft)}\n` : "");
    const files = this.#filesFor(this.#describe({ model: this.blueprint.agent.model })).filter(isInWorkspace);
    const links = files.flatMap((file) => ("linkTo" in file ? [posix.basename(file.path)] : []));
    const hasGuide = files.some((file) => "content" in file);
    await Promise.all([
      placeInCheckout({ sandbox: this.sandbox, emit: () => {} }, hasGuide ? this.#guide : undefined, links),
      placeRepoSkills({ sandbox: this.sandbox, emit }, this.blueprint),
    ]);
  }

  ranOutOfMemory(): Promise<boolean> {
    return this.#container.ranOutOfMemory();
  }

  /** Resolves once the container is gone. Its disk follows. */
  remove(): Promise<void> {
    const removal = this.#container.remove();
    if (this.disk && this.ownsDisk) void this.#machine.volumes.remove(this.disk, removal);
    this.ownsDisk = false;
    return removal;
  }

  #connect(port: number, connection: Duplex): void {
    if (port === TOOLS_PORT) this.tools.accept(connection);
    else if (this.#egress) this.#egress.accept(port, connection);
    else connection.destroy();
  }

  #describe(options: Omit<LaunchOptions, "env">): Launch {
    return this.blueprint.adapter.launch(this.blueprint.agent, this.#completed(options));
  }

  #completed(options: Omit<LaunchOptions, "env">): LaunchOptions {
    return { ...options, mcpServers: this.tools.mcpServers, env: this.env };
  }

  #filesFor({ files: own = [] }: Launch): LaunchFile[] {
    const guides = [GUIDE_ORIGINAL, guidePathOf(this.blueprint)].map((path) => ({ path, content: this.#guide }));
    return [...own, ...guides.filter((guide) => !own.some(({ path }) => path === guide.path))];
  }

  async #place(launch: Launch): Promise<void> {
    const files = this.#filesFor(launch).filter((file) => !this.blueprint.repo || !isInWorkspace(file));
    const missing = files.filter((file) => !this.#placed.some((placed) => isDeepStrictEqual(placed, file)));
    this.#placed = files;
    await Promise.all(
      missing.map((file) =>
        "linkTo" in file
          ? this.sandbox.link(file.path, file.linkTo)
          : this.sandbox.writeFile(file.path, file.content, file.mode),
      ),
    );
  }
}

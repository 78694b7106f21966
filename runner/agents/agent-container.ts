/** A container made ready for one agent. Until it is given a job it has no data and no egress. */
import type { Duplex } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import { PATHS } from "#protocol/shim.ts";
import { TOOLS_PORT } from "#protocol/tools.ts";
import type { Adapter, AgentProcess, Launch, LaunchOptions, Sandbox } from "../adapters/adapter.ts";
import type { ContainerAgent } from "../adapters/registry.ts";
import type { EgressPlan, RunEgress, RunHooks } from "../egress/egress.ts";
import { withJavaOptions } from "../egress/java.ts";
import type { Container, Containers } from "../sandbox/containers.ts";
import type { ContainerSpec } from "../sandbox/restrictions.ts";
import { ShimClient } from "../sandbox/shim-client.ts";
import { reset } from "../sandbox/shim-session.ts";
import { Snapshots } from "../sessions/snapshots.ts";
import { Toolbox } from "../tools/toolbox.ts";
import type { Forge } from "../workspace/forge.ts";
import { guideFiles } from "../workspace/guide.ts";

/** All that an agent's containers are made from. */
export interface Blueprint {
  agent: ContainerAgent;
  adapter: Adapter<ContainerAgent>;
  egress: EgressPlan;
  forge: Forge;
  spec: ContainerSpec;
  /** By name, even where it is the engine's default. */
  runtime: string;
}

const USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const FURNISHED_WITHIN_MS = 60_000;

function environmentOf({ agent, spec, egress }: Blueprint): Record<string, string> {
  const env = withJavaOptions({ PATH: USUAL_PATH, ...spec.image.env, HOME: PATHS.home, ...egress.env, ...agent.env });
  return {
    ...env,
    PATH: [env.PATH, `${PATHS.shim}/bin`, PATHS.recipe, `${PATHS.recipe}/bin`].join(":"),
    SALLYPORT_ARTIFACT_DIR: PATHS.artifacts,
    CALCIFORGE_ARTIFACT_DIR: PATHS.artifacts,
    SALLYPORT_INPUT_DIR: PATHS.inputs,
  };
}

export class AgentContainer {
  readonly blueprint: Blueprint;
  readonly sandbox: Sandbox;
  readonly env: Record<string, string>;
  /** Aborts, with a `SallyportError`, when the container can no longer be used. */
  readonly ended: AbortSignal;
  readonly snapshots: Snapshots;
  readonly tools: Toolbox;
  /** It holds a session's earlier turn, and so needs nothing restored. */
  hasServed = false;
  readonly #container: Container;
  #placed: Launch["files"] = [];
  #egress: RunEgress | undefined;
  #early: { launch: Launch; process: AgentProcess } | undefined;
  /** The last turn's process, until it exits. */
  #serving: { model: string | undefined; process: AgentProcess } | undefined;

  private constructor(blueprint: Blueprint, container: Container) {
    this.blueprint = blueprint;
    this.ended = container.shim.ended;
    this.#container = container;
    this.env = environmentOf(blueprint);
    this.snapshots = new Snapshots(container.shim);
    this.tools = new Toolbox(blueprint);
    this.sandbox = new ShimClient(container.shim, { env: this.env, outputFilter: blueprint.egress.maskStream });
  }

  static async start(containers: Containers, blueprint: Blueprint): Promise<AgentContainer> {
    const container = await containers.start(blueprint.spec);
    const tooSlow = setTimeout(() => container.shim.end("The container was not ready in time."), FURNISHED_WITHIN_MS);
    try {
      const started = new AgentContainer(blueprint, container);
      await started.#furnish();
      return started;
    } catch (error) {
      await container.remove();
      throw error;
    } finally {
      clearTimeout(tooSlow);
    }
  }

  async #furnish(): Promise<void> {
    const { agent, adapter } = this.blueprint;
    const launch = this.#describe({ model: agent.model });
    const { ports, files } = this.blueprint.egress;
    await Promise.all([
      this.sandbox.listen([...ports, ...this.tools.ports], (port, connection) => this.#connect(port, connection)),
      ...files.map(({ path, content }) => this.sandbox.writeFile(path, content)),
      this.#place(launch),
    ]);
    if (!launch.startEarly) return;
    // If it cannot start or does not last, the job launches it again and reports why.
    const process = await this.sandbox.spawn(launch).catch(() => undefined);
    if (!process) return;
    this.#early = { launch, process };
    process.exit.then(
      () => (this.#early = undefined),
      () => {},
    );
    adapter.prime?.(agent, this.#completed({ model: agent.model }), process).catch(() => this.#dropEarly());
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
    this.#placed = this.#placed?.filter(({ path }) => !folders.some((folder) => path.startsWith(`${folder}/`)));
  }

  async #launchAnew(options: Omit<LaunchOptions, "env">): Promise<AgentProcess> {
    const launch = this.#describe(options);
    const early = this.#early;
    this.#early = undefined;
    if (early && isDeepStrictEqual(early.launch, launch)) return early.process;
    await early?.process.signal("SIGKILL");
    await this.#place(launch);
    return this.sandbox.spawn(launch);
  }

  /** The container reaches what its agent may, until the result is closed. */
  openEgress(hooks: RunHooks): RunEgress {
    return (this.#egress = this.blueprint.egress.open(hooks));
  }

  ranOutOfMemory(): Promise<boolean> {
    return this.#container.ranOutOfMemory();
  }

  remove(): Promise<void> {
    return this.#container.remove();
  }

  #connect(port: number, connection: Duplex): void {
    if (port === TOOLS_PORT) this.tools.accept(connection);
    else if (this.#egress) this.#egress.accept(port, connection);
    else reset(connection);
  }

  #describe(options: Omit<LaunchOptions, "env">): Launch {
    return this.blueprint.adapter.launch(this.blueprint.agent, this.#completed(options));
  }

  #completed(options: Omit<LaunchOptions, "env">): LaunchOptions {
    return { ...options, mcpServers: this.tools.mcpServers, env: this.env };
  }

  async #place({ files: own = [] }: Launch): Promise<void> {
    const files = [
      ...own,
      ...guideFiles(this.blueprint).filter((guide) => !own.some(({ path }) => path === guide.path)),
    ];
    const missing = files.filter((file) => !this.#placed?.some((placed) => isDeepStrictEqual(placed, file)));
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

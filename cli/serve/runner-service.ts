import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { ClientOptions } from "#client/transport.ts";
import { secretNames } from "#protocol/config/config.ts";
import { startRunner } from "#runner/runner.ts";
import { PACKAGE_ROOT } from "../host/package-root.ts";
import type { Project } from "../project/project.ts";
import type { Service, Settings } from "./service.ts";

type Runner = Awaited<ReturnType<typeof startRunner>>;
type Locate = (project: Project) => ClientOptions;

export class RunnerService implements Service {
  readonly #locate: Locate;
  readonly #logger: Logger;
  #end: (closed: Promise<void>) => void = () => {};
  readonly ended = new Promise<void>((resolve) => (this.#end = resolve));
  #runner!: Runner;
  #startedWith: unknown;
  #state: "running" | "reloading" | "leaving" = "running";

  private constructor(locate: Locate, logger: Logger) {
    this.#locate = locate;
    this.#logger = logger;
  }

  static async start(settings: Settings, locate: Locate, logger: Logger): Promise<RunnerService> {
    const service = new RunnerService(locate, logger);
    await service.#launch(settings);
    return service;
  }

  get id(): string {
    return this.#runner.id;
  }

  get ready(): Promise<void> {
    return this.#runner.ready;
  }

  /** All that a runner depends on: an edit to anything else leaves it alone. */
  #inputs({ project, config }: Settings): unknown {
    const secrets = secretNames(config.agents).map((name) => project.env[name]);
    return [config.runner, config.agents, config.limits, secrets, this.#locate(project)];
  }

  async #launch(settings: Settings): Promise<void> {
    const { config, project } = settings;
    const { stateDir, env } = project;
    const logger = this.#logger.child({ source: "runner" });
    const runner = await startRunner({
      ...this.#locate(project),
      config,
      stateDir,
      env,
      packageRoot: PACKAGE_ROOT,
      logger,
    });
    this.#runner = runner;
    this.#startedWith = this.#inputs(settings);
    const onClosed = (): void => {
      if (this.#state === "running" && this.#runner === runner) this.#end(runner.closed);
    };
    runner.closed.then(onClosed, onClosed);
    // Whatever keeps it from getting ready closes it too, and is reported from there.
    runner.ready.catch(() => {});
    if (this.#state === "leaving") await runner.stop();
  }

  /** Runs in progress finish under the old config. New ones wait at the gateway meanwhile. */
  async reload(settings: Settings): Promise<void> {
    if (this.#state !== "running" || isDeepStrictEqual(this.#inputs(settings), this.#startedWith)) return;
    this.#state = "reloading";
    await this.#runner.drain();
    if (this.#state === "reloading") await this.#launch(settings);
    if (this.#state === "reloading") this.#state = "running";
  }

  /** Takes no more jobs, and ends when those in hand have. */
  drain(): Promise<void> {
    this.#state = "leaving";
    return this.#runner.drain();
  }

  stop(): Promise<void> {
    this.#state = "leaving";
    return this.#runner.stop();
  }
}

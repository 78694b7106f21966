import type { Logger } from "pino";
import type { ClientOptions } from "#client/transport.ts";
import { startRunner, type Presence, type Runner } from "#runner/runner.ts";
import { PACKAGE_ROOT } from "../host/package-root.ts";
import type { Settings } from "../project/project.ts";

export interface RunnerService {
  runner: Runner;
  reload(settings: Settings): Promise<void>;
}

/** Why some agent cannot run, if one cannot. */
export function troubleOf({ problem, agents }: Presence): string | undefined {
  const unready = agents.find((agent) => agent.state !== "ready");
  return problem ?? (unready && `${unready.id}: ${unready.detail ?? unready.state}`);
}

export async function startRunnerService(first: Settings, to: ClientOptions, logger: Logger): Promise<RunnerService> {
  // The runner holds on to this object, which is how a key that is added, changed or withdrawn reaches it.
  const env = { ...first.project.env };
  const { stateDir } = first.project;
  const runner = await startRunner({ ...to, config: first.config, stateDir, env, packageRoot: PACKAGE_ROOT, logger });
  return {
    runner,
    reload({ project, config }) {
      for (const name of Object.keys({ ...env, ...project.env })) env[name] = project.env[name];
      return runner.reload(config);
    },
  };
}

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { pino } from "pino";
import { type RunnerOptions, startRunner } from "#runner/runner.ts";

export const packageRoot = path.resolve(import.meta.dirname, "../..");

export const BASE_IMAGE = readFileSync(path.join(packageRoot, "containers/base/tag"), "utf8").trim();

/** What it takes to find the engine and to build images. Nothing else of the test's environment reaches a runner. */
const PASSED_ON = /^(PATH|HOME|DOCKER_\w+|NODE_EXTRA_CA_CERTS|(https?|no)_proxy)$/i;

export function cleanEnv(extra: Record<string, string> = {}): Record<string, string | undefined> {
  return { ...Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED_ON.test(name))), ...extra };
}

/** Keeps every line. Set SHOW_RUNNER_LOGS to see them too. */
export function testLogger() {
  const logs: string[] = [];
  const write = (line: string) => {
    logs.push(line);
    if (process.env.SHOW_RUNNER_LOGS) process.stderr.write(line);
  };
  return { logs, logger: pino({ level: "debug" }, { write }) };
}

export function docker(...args: string[]): string {
  return execFileSync("docker", args, { encoding: "utf8", stdio: "pipe" }).trim();
}

/** The ids of a runner's containers, running or not. */
export function containersOf(runnerId: string): string[] {
  return docker("ps", "--all", "--quiet", "--filter", `label=sallyport.runner=${runnerId}`).split("\n").filter(Boolean);
}

/** The names of a runner's volumes: its cached workspaces, and those of its containers. */
export function volumesOf(runnerId: string): string[] {
  return docker("volume", "ls", "--quiet", "--filter", `label=sallyport.runner=${runnerId}`)
    .split("\n")
    .filter(Boolean);
}

/** A runner keeps its cache when it stops. */
export function removeVolumesOf(runnerId: string) {
  const volumes = volumesOf(runnerId);
  if (volumes.length > 0) docker("volume", "rm", ...volumes);
}

export interface TestRunnerOptions extends Pick<RunnerOptions, "config" | "url" | "token" | "network"> {
  /** Added to a clean environment. */
  env?: Record<string, string>;
  /** By default a new folder, which `stop` removes. */
  stateDir?: string;
}

export type TestRunner = Awaited<ReturnType<typeof startTestRunner>>;

/** A real runner in this process, connected and with its agents prepared. */
export async function startTestRunner(options: TestRunnerOptions) {
  const stateDir = options.stateDir ?? (await mkdtemp(path.join(tmpdir(), "sallyport-runner-")));
  const { logs, logger } = testLogger();
  const runner = await startRunner({ ...options, env: cleanEnv(options.env), stateDir, packageRoot, logger });
  const stop = async () => {
    await runner.stop();
    if (options.stateDir) return;
    removeVolumesOf(runner.id);
    await rm(stateDir, { recursive: true, force: true });
  };
  await runner.ready.catch(async (error) => {
    await stop();
    throw error;
  });
  return {
    id: runner.id,
    closed: runner.closed,
    workspaces: runner.workspaces,
    presence: () => runner.presence(),
    reload: runner.reload.bind(runner),
    drain: () => runner.drain(),
    stop,
    stateDir,
    logs,
  };
}

/** Turns on a real repository, this project's own, beside cloning and installing it in `docker run`. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "smol-toml";
import { PACKAGE_ROOT } from "#cli/host/package-root.ts";
import { callRunner } from "#runner/control.ts";
import type { WorkspaceList } from "#runner/workspaces.ts";
import { type GitServer, startGitServer } from "#test/support/git-server.ts";
import { BASE_IMAGE, docker, volumesOf } from "#test/support/runner.ts";
import { inTurn, longRounds, millisecondsFor, shortRounds } from "../measure.ts";
import { dockerRun } from "../peers/docker-run.ts";
import type { Bench, Figure, Result, Row } from "../row.ts";

/** On both sides. With its scripts the peer would also build the project, and look slower. */
const INSTALL = "npm ci --ignore-scripts --no-audit --no-fund";
const IS_INSTALLED = "test -f node_modules/vitest/package.json";
const AT_ONCE = 4;
/** Longer than the runner waits before it measures a session's disk. */
const QUIET_MS = 1800;
const QUIET_WITHIN_MS = 15 * 60_000;

const TRACKED_FILES = 1000;
const IGNORED_FILES = 10_000;

/** The machine's own way to its package registry. */
const NETWORK_ENV = Object.fromEntries(
  Object.entries(process.env).flatMap(([name, value]) =>
    /^(NODE_EXTRA_CA_CERTS|(https?|no)_proxy)$/i.test(name) && value ? [[name, value]] : [],
  ),
);

/** The runner has just the volumes that its cache lists, and none of its own containers is copying or measuring one. */
async function isAtRest({ stateDir }: Bench, runnerId: string): Promise<boolean> {
  const { workspaces } = (await callRunner(stateDir, "workspaces.list", {})) as WorkspaceList;
  const listed = workspaces.reduce((sum, { kind, copies }) => sum + (kind === "clone" ? 1 : 2) * (1 + copies), 0);
  const commands = docker("ps", "--all", "--format={{.Command}}", `--filter=label=sallyport.runner=${runnerId}`);
  return volumesOf(runnerId).length === listed && !commands.includes("bash");
}

/** Waits until `warm` containers are ready, and the runner has been at rest at two looks in a row. */
async function quiet(bench: Bench, warm: number): Promise<void> {
  const deadline = Date.now() + QUIET_WITHIN_MS;
  for (let looks = 0; Date.now() < deadline; await sleep(QUIET_MS)) {
    const [runner] = await bench.client.listRunners();
    looks = runner?.active === 0 && runner.warm >= warm && (await isAtRest(bench, runner.id)) ? looks + 1 : 0;
    if (looks === 2) return;
  }
  throw new Error("The runner did not get its workspaces ready.");
}

/** Times a whole turn, and then checks that it did its work and was saved. */
async function timeTurn(
  { client }: Bench,
  agent: string,
  session: string,
  script: string,
  patches = 0,
): Promise<number> {
  const start = performance.now();
  const run = await client.createRun({ agent, session, message: `${script} && echo ok`, wait: true });
  const ms = performance.now() - start;
  assert.deepEqual([run.text, run.artifacts.length], ["ok", patches], run.error?.message);
  for await (const event of client.events(run.id))
    assert.ok(event.type !== "status" || !event.notice, JSON.stringify(event));
  return ms;
}

function cloneAndInstall(git: GitServer, url: string, registry: string): Promise<string> {
  const { NODE_EXTRA_CA_CERTS: certificates } = NETWORK_ENV;
  const flags = [
    ...Object.keys(NETWORK_ENV).map((name) => `--env=${name}`),
    ...(certificates ? [`--volume=${certificates}:${certificates}:ro`] : []),
    `--env=npm_config_registry=${registry}`,
  ];
  const header = `Authorization: Basic ${btoa(`x-access-token:${git.token}`)}`;
  const script = `git -c "http.extraHeader=${header}" clone -q --depth 50 ${url} /tmp/app && cd /tmp/app && ${INSTALL} && ${IS_INSTALLED}`;
  return dockerRun(["run", "--rm", "--interactive", "--network=host", ...flags, BASE_IMAGE, "sh"], script);
}

async function measureTurns(bench: Bench, runPeer: () => Promise<unknown>): Promise<Result[]> {
  const figure = (label: string): Figure => ({ label, unit: "ms", values: [] });
  const peer = figure("git clone --depth 50 and npm ci, in docker run");
  const fresh = figure("a new session");
  const next = figure("a follow-up");
  const rushed = figure("a follow-up sent the moment that the last turn ends");
  const together = figure(`the slowest of ${AT_ONCE} new sessions at once`);
  const turn = (session: string): Promise<number> => timeTurn(bench, "coder", session, IS_INSTALLED);
  const { timed, untimed } = longRounds(bench);
  for (let round = -untimed; round < timed; round++) {
    const session = randomUUID();
    const record = async ({ values }: Figure, measure: () => Promise<number>, wait = true): Promise<void> => {
      if (wait) await quiet(bench, 1);
      const ms = await measure();
      if (round >= 0) values.push(ms);
    };
    await record(fresh, () => turn(session));
    await record(next, () => turn(session));
    await record(rushed, () => turn(session), false);
    await record(together, async () =>
      Math.max(...(await Promise.all(Array.from({ length: AT_ONCE }, () => turn(randomUUID()))))),
    );
    await record(peer, () => millisecondsFor(runPeer));
  }
  return [
    { ours: fresh, peer, target: { atMost: 0.05 } },
    { ours: next, peer, target: { atMost: 0.03 } },
    { ours: rushed, peer },
    { ours: together, peer, target: { atMost: 0.3 } },
  ];
}

async function withGitServer(use: (git: GitServer) => Promise<Result[]>): Promise<Result[]> {
  const git = await startGitServer();
  try {
    return await use(git);
  } finally {
    await git.stop();
  }
}

export const repository: Row = {
  name: "repository",
  run: (withBench) =>
    withGitServer((git) => {
      const repo = git.createRepo("sallyport/sallyport");
      repo.git("fetch", "--update-shallow", PACKAGE_ROOT, "HEAD:refs/heads/main");
      const registry = execFileSync("npm", ["config", "get", "registry"], { encoding: "utf8" }).trim();
      const install_network = { allow_private: [new URL(registry).host] };
      const coder = {
        id: "coder",
        kind: "cli",
        command: "sh",
        env: { npm_config_registry: registry },
        limits: { memory_mb: 2048, cpus: 2 },
        workspace: { repos: [repo.url], token_env: "GIT_TOKEN", install: INSTALL, install_network },
      };
      const setup = { config: stringify({ agents: [coder] }), env: { GIT_TOKEN: git.token, ...NETWORK_ENV } };
      return withBench(setup, (bench) => measureTurns(bench, () => cloneAndInstall(git, repo.url, registry)));
    }),
};

/** A follow-up that changes one file, in a repository of the usual size and in one with ten times the files. */
export const saving: Row = {
  name: "saving",
  run: (withBench) =>
    withGitServer((git) => {
      const agents = [1, 10].map((times) => {
        const names = Array.from({ length: times * TRACKED_FILES }, (_, n) => `src/${Math.floor(n / 25)}/${n}.txt`);
        const files = Object.fromEntries(names.map((name) => [name, name.repeat(100)]));
        const { url } = git.createRepo(`bench/times-${times}`, { ...files, ".gitignore": "deps/\n" });
        const install = `mkdir deps && cd deps && seq ${times * IGNORED_FILES} | xargs touch`;
        return {
          id: `times-${times}`,
          kind: "cli",
          command: "sh",
          warm: 0,
          workspace: { repos: [url], token_env: "GIT_TOKEN", install },
        };
      });
      return withBench({ config: stringify({ agents }), env: { GIT_TOKEN: git.token } }, async (bench) => {
        const side = (times: number): Parameters<typeof inTurn>[2] => ({
          label: `${times * TRACKED_FILES} tracked and ${times * IGNORED_FILES} ignored files`,
          async measure(round) {
            if (round > 0) await quiet(bench, 0);
            return timeTurn(bench, `times-${times}`, `times-${times}`, `echo ${round} >> src/0/0.txt`, 1);
          },
        });
        return [{ ...(await inTurn(shortRounds(bench), "ms", side(10), side(1))), target: { atMost: 2 } }];
      });
    }),
};

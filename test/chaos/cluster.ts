/** A real gateway, three real runners and their containers, each of which can be killed or cut off. */
import { readdirSync, readFileSync } from "node:fs";
import { stringify } from "smol-toml";
import type { CacheRecord } from "#runner/workspace/cache.ts";
import type { WorkspaceList } from "#runner/workspaces.ts";
import { startCable } from "#test/support/cable.ts";
import { makeFolder } from "#test/support/cli.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { startGitServer } from "#test/support/git-server.ts";
import { containersOf, removeVolumesOf, volumesOf } from "#test/support/runner.ts";
import { AGENT_IDS, agentConfigs, senderOf } from "./agents.ts";
import { StormTelegram } from "./telegram.ts";
import { startWitness } from "./witness.ts";

/**
 * How many chats talk at one time, and how many slots a runner has. A session's turn goes to another runner, and needs
 * a new container, when its own is full.
 */
export const CHATS_AT_ONCE = 12;

async function startRunner(gateway: TestGateway, config: string, secrets: Record<string, string>) {
  const cable = await startCable(gateway.url);
  const folder = makeFolder();
  folder.write("sallyport.toml", config);
  const env = { SALLYPORT_URL: cable.url, SALLYPORT_RUNNER_TOKEN: gateway.runnerToken, ...secrets };
  const launch = () => folder.start(["runner", "--json"], { env });
  let process = launch();
  const ready = () => process.prints(/"msg":"(Ready|Started)/);
  await ready();
  const id = readFileSync(folder.path(".sallyport/runner-id"), "utf8").trim();

  /** The volumes of what `sallyport workspaces list` shows. It does not name them, so the runner's records do. */
  async function cachedVolumes() {
    const { workspaces }: WorkspaceList = await folder.json(["workspaces", "list"], { env });
    const records = folder.path(".sallyport/workspaces");
    return readdirSync(records)
      .map((name): CacheRecord => JSON.parse(readFileSync(`${records}/${name}`, "utf8")))
      .filter(({ kind, usedAt }) => workspaces.some((one) => one.kind === kind && Date.parse(one.used_at) === usedAt))
      .flatMap(({ disk }) => Object.values(disk));
  }

  return {
    id,
    cut: cable.cut,
    containers: () => containersOf(id),
    async kill() {
      process.child.kill("SIGKILL");
      await process.ended;
    },
    start: () => void (process = launch()),
    /** Stops it as an operator would, and counts what it leaves on the engine. */
    async stop() {
      await ready();
      await process.stop();
      const [containers, volumes] = [containersOf(id), volumesOf(id)];
      const cached = await cachedVolumes();
      const stray = volumes.filter((name) => !cached.includes(name));
      return { containers: containers.length, volumes: stray.length, cachedVolumes: volumes.length - stray.length };
    },
    async remove() {
      await folder.remove();
      removeVolumesOf(id);
      cable.stop();
    },
  };
}

export async function startCluster(limits: Record<string, number>) {
  const [telegram, witness, git] = await Promise.all([new StormTelegram().start(), startWitness(), startGitServer()]);
  const config = stringify({
    limits: { progress_after_ms: 3000, ...limits },
    runner: { concurrency: CHATS_AT_ONCE },
    identities: AGENT_IDS.map((id) => ({ id, aliases: [{ channel: "telegram", id: senderOf(id) }] })),
    routing: AGENT_IDS.map((id) => ({ identity: id, default_agent: id })),
    channels: [telegram.channelConfig()],
    agents: agentConfigs(witness.url, git.createRepo("acme/app", { "README.md": "An app\n" }).url),
  });
  const gateway = await startGateway({ config, env: telegram.env });
  telegram.gatewayUrl = gateway.url;
  const runners = await Promise.all(
    [0, 1, 2].map((index) => startRunner(gateway, config, { WITNESS_KEY: witness.keyOf(index), GIT_TOKEN: git.token })),
  );
  return {
    telegram,
    witness,
    git,
    gateway,
    runners,
    async stop() {
      await Promise.all(runners.map((runner) => runner.remove()));
      witness.stop();
      await Promise.all([gateway.stop(), telegram.stop(), git.stop()]);
    },
  };
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

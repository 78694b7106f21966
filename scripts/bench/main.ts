/** `npm run bench [-- ROW…]`. It exits with 1 if a row misses its target. */
import { spawnSync } from "node:child_process";
import { availableParallelism, cpus, loadavg, networkInterfaces } from "node:os";
import { Argument, Command } from "commander";
import { wholeNumber } from "#cli/commands/define.ts";
import { clientConnection } from "#cli/project/connection.ts";
import { openProject } from "#cli/project/project.ts";
import { print } from "#cli/terminal/output.ts";
import { SallyportClient } from "#client/client.ts";
import { makeFolder } from "#test/support/cli.ts";
import { containersOf } from "#test/support/runner.ts";
import { report } from "./report.ts";
import type { Row, WithBench } from "./row.ts";
import { warmRunOnKubernetes, warmRunOnPodman } from "./rows/backends.ts";
import { artifacts, download } from "./rows/bytes.ts";
import { firstCallOfAcp, firstCallOfClaude } from "./rows/first-call.ts";
import { idle } from "./rows/idle.ts";
import { coldRun, telegramReply, warmRun } from "./rows/latency.ts";
import { passThrough } from "./rows/pass-through.ts";
import { repository, saving } from "./rows/repository.ts";
import { ruleDownload, ruleInstall, ruleMemory } from "./rows/rules.ts";
import { session } from "./rows/session.ts";
import { steer } from "./rows/steer.ts";
import { sustained } from "./rows/sustained.ts";
import { team } from "./rows/team.ts";
import { tenfold } from "./rows/tenfold.ts";
import { webhooks } from "./rows/webhooks.ts";
import { workerCpu } from "./rows/worker-cpu.ts";

const ROWS: Row[] = [
  warmRun,
  warmRunOnPodman,
  warmRunOnKubernetes,
  coldRun,
  telegramReply,
  firstCallOfClaude,
  firstCallOfAcp,
  steer,
  session,
  repository,
  saving,
  sustained,
  webhooks,
  team,
  passThrough,
  workerCpu,
  download,
  ruleInstall,
  ruleDownload,
  ruleMemory,
  artifacts,
  idle,
  tenfold,
];

const command = new Command("npm run bench --")
  .addArgument(new Argument("[rows...]", "the rows to run; all if none is named").choices(ROWS.map((row) => row.name)))
  .option("--samples <n>", "timed rounds for each figure; long rounds get a fifth as many", wholeNumber(1, 100_000), 30)
  .parse();
const { samples } = command.opts<{ samples: number }>();

const withBench: WithBench = async (
  { config, env, command = "up", countContainers = (id: string): number => containersOf(id).length },
  use,
) => {
  const folder = makeFolder();
  try {
    folder.write("sallyport.toml", config);
    const { child } = await folder.serve([command], { env });
    const project = { ...openProject({ config: folder.path("sallyport.toml") }), env: env ?? {} };
    const connection = clientConnection(project);
    const client = new SallyportClient(connection);
    return await use({
      ...connection,
      client,
      pid: child.pid ?? 0,
      stateDir: project.stateDir,
      samples,
      countContainers,
    });
  } finally {
    await folder.remove();
  }
};

async function runHere(row: Row): Promise<boolean> {
  const results = await row.run(withBench, samples);
  print(`\n${row.name} (load ${loadavg()[0]?.toFixed(1)})`);
  return results.map(report).every(Boolean);
}

const commandFor = ({ name }: Row): string[] => [process.execPath, import.meta.filename, name, `--samples=${samples}`];

/** The engine is reached through a Unix socket, which belongs to no network. */
function runOnLoopback(row: Row): boolean {
  const inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...commandFor(row)];
  const { status, error } = spawnSync("unshare", ["--map-root-user", "--net", ...inside], { stdio: "inherit" });
  if (error) print(`\n${row.name} needs Linux's unshare, to keep an outside program off the network: ${error.message}`);
  return status === 0;
}

const hasNetwork = Object.keys(networkInterfaces()).some((name) => name !== "lo");
if (hasNetwork) print(`${availableParallelism()} × ${cpus()[0]?.model}, Node ${process.version}`);

async function meetsTargets(row: Row): Promise<boolean> {
  if (row.under && !process.env[row.under.sets]) {
    return spawnSync(row.under.script, commandFor(row), { stdio: "inherit" }).status === 0;
  }
  if (!row.install || !hasNetwork) return runHere(row);
  await row.install();
  return runOnLoopback(row);
}

const isChosen = ({ name, onRequest }: Row): boolean =>
  command.args.length > 0 ? command.args.includes(name) : !onRequest;
for (const row of ROWS.filter(isChosen)) if (!(await meetsTargets(row))) process.exitCode = 1;

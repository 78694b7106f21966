/** `npm run bench [-- ROW…]`. It exits with 1 if a row misses its target. */
import { availableParallelism, cpus, loadavg } from "node:os";
import { Argument, Command } from "commander";
import { wholeNumber } from "#cli/commands/define.ts";
import { clientConnection } from "#cli/project/connection.ts";
import { loadConfig, openProject } from "#cli/project/project.ts";
import { columns, print } from "#cli/terminal/output.ts";
import { SallyportClient } from "#client/client.ts";
import { makeFolder } from "#test/support/cli.ts";
import { percentile } from "./measure.ts";
import type { Figure, Result, Row, WithBench } from "./row.ts";
import { coldRun, telegramReply, warmRun } from "./rows/latency.ts";
import { sustained } from "./rows/sustained.ts";

const ROWS: Row[] = [warmRun, coldRun, telegramReply, sustained];

const command = new Command("npm run bench --")
  .addArgument(new Argument("[rows...]", "the rows to run; all if none is named").choices(ROWS.map((row) => row.name)))
  .option("--samples <n>", "timed rounds for each figure", wholeNumber(1, 100_000), 30)
  .parse();
const { samples } = command.opts<{ samples: number }>();

const withBench: WithBench = async ({ config, env }, use) => {
  const folder = makeFolder();
  try {
    folder.write("sallyport.toml", config);
    const { child } = await folder.serve(["up"], { env });
    const project = { ...openProject({ config: folder.path("sallyport.toml") }), env: env ?? {} };
    const connection = clientConnection(project);
    const client = new SallyportClient(connection);
    return await use({ ...connection, client, config: loadConfig(project), pid: child.pid ?? 0, samples });
  } finally {
    await folder.remove();
  }
};

function cells({ label, unit, values }: Figure): string[] {
  const at = (share: number): string => `${percentile(values, share).toFixed(1)} ${unit}`;
  return [label, `median ${at(0.5)}`, `p95 ${at(0.95)}`, `n=${values.length}`];
}

function report({ ours, peer, target }: Result): void {
  print(columns(peer ? [cells(ours), cells(peer)] : [cells(ours)], "  "));
  if (!peer) return;
  const ratio = percentile(ours.values, 0.5) / percentile(peer.values, 0.5);
  const line = `  ratio of the medians: ${ratio.toFixed(3)}`;
  if (!target) return print(line);
  const [bound, met] =
    "atMost" in target
      ? [`at most ${target.atMost}`, ratio <= target.atMost]
      : [`at least ${target.atLeast}`, ratio >= target.atLeast];
  print(`${line} (target ${bound}: ${met ? "met" : "MISSED"})`);
  if (!met) process.exitCode = 1;
}

print(`${availableParallelism()} × ${cpus()[0]?.model}, Node ${process.version}, load ${loadavg()[0]?.toFixed(1)}`);
for (const row of ROWS.filter(({ name }) => command.args.length === 0 || command.args.includes(name))) {
  print(`\n${row.name}`);
  for (const result of await row.run(withBench)) report(result);
}

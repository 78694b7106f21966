import type { Command } from "commander";
import type { Run } from "#protocol/run.ts";
import type { ScheduleInfo, ScheduleList } from "#protocol/schedule.ts";
import { connect } from "../project/connection.ts";
import { watchRun, type WatchOptions } from "../runs/watch.ts";
import { answer, printTable, type Cell } from "../terminal/output.ts";
import { outOption, subcommand, verboseOption, type CommonOptions } from "./define.ts";

function row({ id, cron, timezone, identity, next_at, last_firing: firing, last_run: run }: ScheduleInfo): Cell[] {
  const withCode = (state: string, code: string | undefined): string => (code ? `${state} (${code})` : state);
  return [
    id,
    `${cron} ${timezone}`,
    identity,
    next_at ?? "stopped",
    firing && `${firing.due_at} ${withCode(firing.outcome, firing.error?.code)}`,
    run && `${run.id} ${withCode(run.status, run.error?.code)}`,
  ];
}

async function list(options: CommonOptions): Promise<void> {
  const listed = await connect(options).request<ScheduleList>("GET", "/api/schedules");
  const heads = ["id", "when", "identity", "next", "last firing", "last run"];
  const none = "There are no schedules. Add [[schedules]] to the config.";
  answer(options, listed, () => printTable(heads, listed.schedules.map(row), none));
}

async function run(id: string, options: CommonOptions & WatchOptions): Promise<void> {
  const client = connect(options);
  const started = await client.request<Run>("POST", `/api/schedules/${encodeURIComponent(id)}/run`);
  process.exitCode = await watchRun(client, started.id, options);
}

export function addSchedules(program: Command): void {
  const schedules = program.command("schedules").description("List schedules, and run one now");
  subcommand(schedules, "list", "List the schedules, with their next and last firings", ["schedules list"]).action(
    list,
  );
  subcommand(schedules, "run <id>", "Run a schedule now, with its deliveries, and watch it", ["schedules run digest"])
    .addOption(outOption())
    .addOption(verboseOption())
    .action(run);
}

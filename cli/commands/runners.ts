import type { Command } from "commander";
import type { RunnerInfo } from "#protocol/link.ts";
import { connect } from "../project/connection.ts";
import { answer, print, printTable, type Cell } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";

function row(runner: RunnerInfo): Cell[] {
  const agents = runner.agents.map(({ id, state }) => (state === "ready" ? id : `${id} (${state})`));
  const state = runner.silent ? "silent" : runner.problem ? "unable: see doctor" : runner.state;
  const { id, pool, active, concurrency, warm, version } = runner;
  return [id, pool, state, `${active}/${concurrency}`, warm, version, agents.join(", ")];
}

async function list(options: CommonOptions): Promise<void> {
  const runners = await connect(options).listRunners();
  const heads = ["id", "pool", "state", "active", "warm", "version", "agents"];
  const none = "No runner is connected. Start one with `sallyport runner`.";
  answer(options, { runners }, () => printTable(heads, runners.map(row), none));
}

async function drain(id: string, options: CommonOptions): Promise<void> {
  await connect(options).request("POST", `/api/runners/${encodeURIComponent(id)}/drain`);
  answer(options, { id, state: "draining" }, () => print(`${id} takes no new jobs, and exits when its runs end.`));
}

export function addRunners(program: Command): void {
  const runners = program.command("runners").description("List and drain runners");
  subcommand(runners, "list", "List the connected runners", ["runners list"]).action(list);
  subcommand(runners, "drain <runner>", "Let a runner finish its runs and exit", ["runners drain RUNNER"]).action(
    drain,
  );
}

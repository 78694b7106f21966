/** The effects that reach a run's executor. */
import type { Context } from "../context.ts";
import type { RunRecord } from "../runs/record.ts";
import { takeRunnerNews } from "../runs/runner-news.ts";
import { findRun } from "../runs/store.ts";
import { containerExecutor } from "./container.ts";
import type { Executor } from "./executor.ts";
import { upstreamExecutor } from "./upstream/executor.ts";

function executorOf({ agent }: RunRecord): Executor {
  return agent.upstream ? upstreamExecutor(agent.upstream) : containerExecutor;
}

export async function dispatchRun(context: Context, runId: string): Promise<void> {
  const run = findRun(context, runId);
  if (run?.phase !== "dispatched" || (await executorOf(run).start(context, run))) return;
  context.transact(() => takeRunnerNews(context, runId, { kind: "no_runner" }));
}

export async function nudgeExecutor(context: Context, runId: string): Promise<void> {
  const run = findRun(context, runId);
  if (run?.phase === "started") await executorOf(run).nudge(context, run);
}

export async function withdrawRun(context: Context, runId: string): Promise<void> {
  const run = findRun(context, runId);
  if (run) await executorOf(run).withdraw(context, run);
}

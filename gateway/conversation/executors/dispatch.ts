/** The effects that reach a run's executor. */
import { duration, inlineCode } from "../../text.ts";
import type { Context } from "../context.ts";
import { postNotice } from "../outbox/post.ts";
import type { RunRecord } from "../runs/record.ts";
import { findRun, saveRun } from "../runs/store.ts";
import { appendEvents } from "../runs/transcript.ts";
import { containerExecutor } from "./container.ts";
import type { Executor } from "./executor.ts";
import { upstreamExecutor } from "./upstream/executor.ts";

function executorOf({ agent }: RunRecord): Executor {
  return agent.upstream ? upstreamExecutor(agent.upstream) : containerExecutor;
}

function tellNoRunner(context: Context, runId: string): void {
  const run = findRun(context, runId);
  if (run?.phase !== "dispatched" || run.toldNoRunner || run.work) return;
  const told = { ...run, toldNoRunner: true };
  const notice = (agent: string): string =>
    `No runner is online for ${agent}. Your message is queued, and waits for one for up to ${duration(run.limits.runner_wait_ms)}.`;
  appendEvents(context, told, [{ type: "status", message: notice(run.agent.id), notice: true }]);
  saveRun(context, told);
  if (told.chat) postNotice(context, told, told.chat, notice(inlineCode(run.agent.id)));
}

export async function dispatchRun(context: Context, runId: string): Promise<void> {
  const run = findRun(context, runId);
  if (run?.phase !== "dispatched" || (await executorOf(run).start(context, run))) return;
  context.transact(() => tellNoRunner(context, runId));
}

export async function nudgeExecutor(context: Context, runId: string): Promise<void> {
  const run = findRun(context, runId);
  if (run?.phase === "started") await executorOf(run).nudge(context, run);
}

export async function withdrawRun(context: Context, runId: string): Promise<void> {
  const run = findRun(context, runId);
  if (run) await executorOf(run).withdraw(context, run);
}

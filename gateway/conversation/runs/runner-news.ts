/** What a run says when its pool has no runner for it, or no word from the one that has it. */
import { duration, inlineCode } from "../../text.ts";
import type { Context } from "../context.ts";
import { postNotice } from "../outbox/post.ts";
import type { RunRecord } from "./record.ts";
import { findRun, saveRun } from "./store.ts";
import { appendEvents } from "./transcript.ts";

export type RunnerNews = { kind: "no_runner" } | { kind: "silent" | "back"; offer: string };

function tellNoRunner(context: Context, run: RunRecord): void {
  if (run.phase !== "dispatched" || run.toldNoRunner || run.work) return;
  const told = { ...run, toldNoRunner: true };
  const notice = (agent: string): string =>
    `No runner is online for ${agent}. Your message is queued, and waits for one for up to ${duration(run.limits.runner_wait_ms)}.`;
  appendEvents(context, told, [{ type: "status", message: notice(run.agent.id), notice: true }]);
  saveRun(context, told);
  if (told.chat) postNotice(context, told, told.chat, notice(inlineCode(run.agent.id)));
}

/** A chat sees it in its progress message. Changes nothing else: silence alone never ends a run. */
function noteSilence(context: Context, run: RunRecord, silent: boolean): void {
  if (!run.attempt || silent === (run.attempt.silent ?? false)) return;
  const message = silent
    ? "The runner is silent. The run may still be going on, so it is waited for."
    : "The runner is back.";
  run.attempt.silent = silent;
  run.progress.doing = message;
  appendEvents(context, run, [{ type: "status", message }]);
  saveRun(context, run);
}

export function takeRunnerNews(context: Context, runId: string, news: RunnerNews): void {
  const run = findRun(context, runId);
  if (!run) return;
  if (news.kind === "no_runner") return tellNoRunner(context, run);
  if (run.phase === "started" && run.attempt?.offer === news.offer) noteSilence(context, run, news.kind === "silent");
}

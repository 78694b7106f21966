/** Shows a chat that its run is alive: typing at first, then one message that is edited until the answer replaces it. */
import type { AgentEvent } from "#protocol/events.ts";
import type { ChatDestination } from "../../policy/destinations.ts";
import { clip, codeBlock, inlineCode } from "../../text.ts";
import type { Context } from "../context.ts";
import type { RunRecord } from "../runs/record.ts";
import { findRun, saveRun } from "../runs/store.ts";
import { statusOf } from "../runs/transitions.ts";
import { laneLength, laneOf } from "./letters.ts";
import { post } from "./post.ts";

const TAIL_CHARS = 400;
const LEAST_TICK_MS = 2000;

/** Changes `run.progress`, which the caller saves. */
export function noteActivity({ progress }: RunRecord, event: AgentEvent): void {
  if (event.type === "text") progress.tail = (progress.tail + event.text).slice(-TAIL_CHARS).toWellFormed();
  if (event.type === "tool_call") progress.doing = event.title ?? event.name ?? progress.doing;
  if (event.type === "status") progress.doing = event.message ?? progress.doing;
}

function progressMarkdown(run: RunRecord, now: number): string {
  const { doing, tail } = run.progress;
  const minutes = Math.floor((now - (run.startedAt ?? now)) / 60_000);
  return [
    `${inlineCode(run.agent.id)} is working${minutes > 0 ? ` (${minutes} min)` : ""}…`,
    doing && inlineCode(clip(doing, 200)),
    tail.trim() && codeBlock(tail.trim()),
  ]
    .filter(Boolean)
    .join("\n\n");
}

function postProgress(context: Context, run: RunRecord, to: ChatDestination, editEveryMs: number): void {
  const now = context.now();
  const { shown, shownAt, off } = run.progress;
  const dueAt = shownAt === undefined ? (run.startedAt ?? now) + run.limits.progress_after_ms : shownAt + editEveryMs;
  const markdown = progressMarkdown(run, now);
  if (off || now < dueAt || markdown === shown || laneLength(context, laneOf({ to, id: "" })) > 0) return;
  context.transact(() => {
    saveRun(context, { ...run, progress: { ...run.progress, shown: markdown, shownAt: now } });
    post(context, run, { to, role: "progress" }, markdown);
  });
}

/** It stops while the run waits for a runner or a person, and is recorded again when the run goes on. */
export async function showProgress(context: Context, runId: string): Promise<number | undefined> {
  const { channels } = await context.deployment();
  const run = findRun(context, runId);
  const channel = run?.chat && channels.get(run.chat.channel);
  if (!run?.chat || !channel || statusOf(run) !== "running") return undefined;
  const { typing, editEveryMs } = channel;
  if (editEveryMs !== undefined) postProgress(context, run, run.chat, editEveryMs);
  // An orchestrator may take hours, so each of its steps shows progress once and nothing ticks between them.
  if (run.work) return undefined;
  const tickMs = Math.min(typing?.everyMs ?? Infinity, editEveryMs ?? Infinity);
  const firstNoteAt = (run.startedAt ?? 0) + run.limits.progress_after_ms;
  const tickAt = context.now() + Math.max(tickMs, LEAST_TICK_MS);
  const nextAt = editEveryMs !== undefined && firstNoteAt > context.now() ? Math.min(firstNoteAt, tickAt) : tickAt;
  // Typing is a courtesy: its failure is nobody's concern.
  if (!run.progress.messageId) await typing?.show(run.chat).catch(() => undefined);
  return tickMs === Infinity ? undefined : nextAt;
}

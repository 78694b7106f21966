/** Pure questions about a run, which `step` and its readers ask. */
import { pollingOf } from "#protocol/config/agent.ts";
import type { AgentEvent } from "#protocol/events.ts";
import type { Outcome } from "#protocol/job.ts";
import type { RunStatus } from "#protocol/run.ts";
import type { Mention } from "../../model/reply.ts";
import type { EndedRun, Ending, PolledWork, Run, StartedRun } from "../../model/run.ts";
import type { Turn } from "../../model/turn.ts";
import { MINUTE_MS } from "../../time.ts";
import { stoppedError, workTimeoutError } from "./endings.ts";

const MAX_FAILED_POLLS = 5;

export function statusOf(run: Run): RunStatus {
  if (run.phase === "started") return run.waiting ? "waiting" : "running";
  if (run.phase !== "ended") return run.phase === "dispatched" && run.work ? "running" : "queued";
  const { error } = run.ending;
  if (!error) return "succeeded";
  return error.code === "cancelled" ? "cancelled" : "failed";
}

export function waitOf(run: Run): StartedRun["waiting"] {
  return run.phase === "started" ? run.waiting : undefined;
}

/** A run that is no longer kept has ended too. */
export function isOver(run: Run | undefined): boolean {
  return run === undefined || run.phase === "ended";
}

/** Whether later turns may be told of this one. A message that joined another run is part of that one. */
export function isRemembered(run: Run): boolean {
  return run.phase === "ended" && !run.ending.error && !run.undone && !run.joined;
}

/** The files of a run and of its messages. An attempt asks for one by its place in this list. */
export function filesOf({ files, messages = [] }: Pick<Run, "files" | "messages">): Run["files"] {
  return [...files, ...messages.flatMap((message) => message.files)];
}

export function takesQuestions({ turn }: Run): boolean {
  return Boolean(turn.chat ?? turn.questions);
}

/** A failed turn leaves its session as it was, unless it was stopped and its work kept. */
export function advancesSession({ error, kept, session }: Outcome): boolean {
  return !error || Boolean(kept && session);
}

/** When the run will have used up a budget of minutes, if it is still going. */
export function outOfMinutesAt({ budget, startedAt = 0 }: Run): number | undefined {
  const times = (budget?.headroom ?? []).flatMap(({ unit, left, until }) => {
    const at = startedAt + Math.ceil(left * MINUTE_MS) + 1;
    return unit === "run_minutes" && at < until ? [at] : [];
  });
  return times.length > 0 ? Math.min(...times) : undefined;
}

/** Only such an agent is stopped for its spend: many report their usage just before their answer, which is paid for. */
export function goesOnToTool(events: AgentEvent[]): boolean {
  const sinceUsage = events.slice(events.findLastIndex(({ type }) => type === "usage") + 1);
  return sinceUsage.some((event) => event.type === "tool_call" && ["pending", "running"].includes(event.status));
}

/** Plans the next attempt at polled work: a look after the usual pause, or a cancel if the work must stop. */
export function nextPoll(run: Run, handle: string, failures: number, now: number): PolledWork {
  const { everyMs = 0, limitMs = Infinity } = pollingOf(run.turn.agent) ?? {};
  const late = now >= (run.startedAt ?? now) + limitMs;
  const stopping = run.stop ? stoppedError(run.stop) : late ? workTimeoutError(limitMs) : undefined;
  return { handle, failures, stopping, nextAt: stopping && failures === 0 ? now : now + everyMs };
}

/** After an attempt at polled work, either the work goes on or the run ends. Only the first attempt is unsafe to repeat. */
export function afterPoll(
  run: StartedRun,
  { error, handle }: Outcome,
  now: number,
): { work: PolledWork } | Pick<Ending, "error"> {
  const { work } = run;
  if (!error) return handle === undefined ? { error: work?.stopping } : { work: nextPoll(run, handle, 0, now) };
  // The other system's own word that the work failed is final. A command that merely broke is tried again.
  if (!work || error.code === "upstream_error") return { error };
  if (work.failures + 1 < MAX_FAILED_POLLS) return { work: nextPoll(run, work.handle, work.failures + 1, now) };
  const message = `The ${pollCommand(work)} command failed ${MAX_FAILED_POLLS} times, and the work (${work.handle}) may go on. ${error.message}`;
  return { error: { ...error, message } };
}

export function pollCommand(work: PolledWork): "cancel" | "status" {
  return work.stopping ? "cancel" : "status";
}

/** Whether the token that a turn came with reaches another run. Nothing of a run beyond its scope is told to it. */
export function mayRead({ tokenScope }: Turn, other: Run): boolean {
  return tokenScope?.includes(other.turn.agent.id) ?? true;
}

/** Whether the run reaches no agent beyond a token's scope. Otherwise that token could reach them by talking to it. */
export function staysWithin({ turn: { tokenScope } }: Run, scope: string[] | undefined): boolean {
  return !scope || Boolean(tokenScope?.every((agent) => scope.includes(agent)));
}

/** Names a run in `!stop`, so that an old button never stops a later run. A whole id is too long for some buttons. */
export function stopCode({ id }: Run): string {
  return id.slice(-8);
}

/** A turn for a pull request or from the API may go to a chat, but no message there asked for it. */
export function isAskedInChat({ turn }: Run): boolean {
  return turn.source === `channel:${turn.chat?.channel}`;
}

/** Whoever asked has probably looked away from a long run, unless they have just stopped it. */
export function mentionFor(run: EndedRun): Mention | undefined {
  const { chat, limits, identity, senderName } = run.turn;
  const isLong = run.endedAt - run.createdAt >= limits.progress_after_ms;
  const stoppedByAsker = run.stop?.by === identity && run.stop.budget === undefined;
  if (!chat?.asker || chat.asker.direct || !isAskedInChat(run) || !isLong || stoppedByAsker) return undefined;
  return { id: chat.asker.id, name: chat.asker.name ?? senderName ?? identity };
}

/** When the run is to be deleted. */
export function keptUntil({ endedAt, turn }: EndedRun): number {
  return endedAt + turn.limits.run_retention_ms;
}

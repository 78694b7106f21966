/** The part of `step` that takes events into a run: its transcript, its notices, its messages, and what it waits for. */
import type { AgentEvent, RunEvent } from "#protocol/events.ts";
import type { Outcome } from "#protocol/job.ts";
import type { AuditRecord } from "#protocol/ledger.ts";
import { withSafeNames } from "../../artifacts/intake.ts";
import type { AskEvent, JoinedMessage, Run, RunnerNews, StartedRun } from "../../model/run.ts";
import { byteLength, clip, inlineCode, tailOf } from "../../text.ts";
import { duration } from "../../time.ts";
import type { EffectKind } from "../schema.ts";
import { filesOf, waitOf } from "./rules.ts";
import { usageWith } from "./spending.ts";

const MAX_NOTICES = 5;
/** More than an agent writes between two updates of a streamed message. */
const TAIL_CHARS = 3000;
const PLAN_STEP_CHARS = 100;
const CLOSED_SUBJECT_CHARS = 1000;

/** Past the transcript's limit, only what settles a run is still kept. */
const ALWAYS_KEPT = new Set<RunEvent["type"]>(["approval", "question", "message", "artifact", "result", "error"]);

interface AuditEffect {
  type: "audit";
  record: Omit<AuditRecord, "at">;
}

/** What a step leaves for `advance` to store or do, in the same transaction as the run. */
export type RunEffect =
  /** A row of the effects table whose subject is the run. Without `at`, it is due now. */
  | { type: "schedule" | "unschedule"; kind: EffectKind; at?: number }
  /** The run's deadline must be looked at by then. */
  | { type: "check_deadline"; by: number }
  /** The run has ended, and is to be deleted in its time. */
  | { type: "expires" }
  /** A batch of events, as a JSON array. */
  | { type: "events"; lastSeq: number; json: string }
  /** A message to the run's chat, if it has one. */
  | { type: "notice"; markdown: string }
  | AuditEffect
  | { type: "expire_approvals" }
  | { type: "save_session"; outcome: Outcome }
  /** The run is ready, and waits for another. */
  | { type: "lined_up" }
  /** The run has waited for another, and now joins one or has its own turn. */
  | { type: "left_line" }
  /** The agent has taken in the message of the run with this id. */
  | { type: "taken"; id: string }
  /** The run has ended with this reply. */
  | { type: "answer"; text: string }
  /** The ledger's copy of the run is out of date. */
  | { type: "index" };

/** One step under way: its time, and the effects that it has called for so far. */
export interface Change {
  now: number;
  effects: RunEffect[];
}

export function withEvents<Phase extends Run>(run: Phase, events: RunEvent[], { effects }: Change): Phase {
  if (events.length === 0) return run;
  const limit = run.turn.limits.transcript_bytes;
  const transcript = { ...run.transcript };
  const kept: string[] = [];
  for (const event of events) {
    const json = JSON.stringify(event);
    transcript.bytes += byteLength(json);
    if (transcript.bytes <= limit || ALWAYS_KEPT.has(event.type)) kept.push(json);
    else if (!transcript.cut) {
      transcript.cut = true;
      kept.push(
        JSON.stringify({ type: "status", message: `The transcript was cut at ${limit} bytes.` } satisfies RunEvent),
      );
    }
  }
  transcript.events += kept.length;
  if (kept.length > 0) effects.push({ type: "events", lastSeq: transcript.events, json: `[${kept.join(",")}]` });
  return { ...run, transcript };
}

/** A record for the audit log, about a run. `feedAudit` adds the run's thread. */
export function audit(run: Run, identity: string, action: string, detail: string, pullRequest?: string): AuditEffect {
  return { type: "audit", record: { identity, action, detail, run_id: run.id, pull_request: pullRequest } };
}

/** Tells the sender something, in the transcript and before the answer. */
export function withNotices<Phase extends Run>(run: Phase, messages: string[], change: Change): Phase {
  const events = messages.map((message): RunEvent => ({ type: "status", message, notice: true }));
  return withEvents({ ...run, notices: [...run.notices, ...messages] }, events, change);
}

/** Takes in what an attempt has reported. */
export function withReported(before: StartedRun, events: AgentEvent[], change: Change): StartedRun {
  const run = { ...before, notices: [...before.notices], activity: { ...before.activity } };
  const { notices, activity } = run;
  const write = (text: string): void => {
    activity.written = (activity.written ?? activity.tail.length) + text.length;
    activity.tail = tailOf(activity.tail + text, TAIL_CHARS);
  };
  for (const event of events) {
    if (event.type === "usage") {
      const { type: _, ...usage } = event;
      run.usage = usageWith(run, usage);
    }
    if (event.type === "status" && event.notice && event.message && notices.length < MAX_NOTICES)
      notices.push(event.message);
    // Only a chat is shown anything before the answer.
    if (!run.turn.chat) continue;
    if (event.type === "status" && event.reply) change.effects.push({ type: "notice", markdown: event.reply });
    if (event.type === "status") activity.doing = event.message ?? activity.doing;
    if (event.type === "tool_call") activity.doing = event.title ?? event.name ?? activity.doing;
    if (event.type === "status" && event.plan)
      activity.plan = event.plan.map(({ text, status }) => ({ text: clip(text, PLAN_STEP_CHARS), status }));
    if (event.type === "text") write(event.text);
    // What an agent says before and after a tool are two paragraphs.
    if (event.type === "tool_call" && activity.tail && !activity.tail.endsWith("\n")) write("\n\n");
  }
  const asks = events.filter((event) => event.type === "approval" || event.type === "question");
  const taken = events.flatMap((event) => (event.type === "message" ? event.id : []));
  return withEvents(withTaken(withApprovals(run, asks, change.now), taken, change), events, change);
}

function withSpeakers(run: StartedRun, identities: string[]): StartedRun {
  return identities.length > 0 ? { ...run, speakers: [...new Set([...(run.speakers ?? []), ...identities])] } : run;
}

/** Adds messages for the agent. Their senders count as speakers from now on, since the agent may act before it reports. */
export function withMessages(run: StartedRun, offered: JoinedMessage[]): StartedRun {
  let { messages } = run;
  for (const message of offered) {
    const earlier = filesOf({ files: run.files, messages });
    const files = withSafeNames([...earlier, ...message.files]).slice(earlier.length);
    messages = [...(messages ?? []), { ...message, files }];
  }
  const senders = offered.map(({ identity }) => identity);
  return withSpeakers({ ...run, messages }, senders);
}

export function withTaken(run: StartedRun, ids: string[], { effects }: Change): StartedRun {
  if (ids.length === 0) return run;
  effects.push(...ids.map((id): RunEffect => ({ type: "taken", id })));
  return { ...run, messages: run.messages?.map((each) => (ids.includes(each.id) ? { ...each, taken: true } : each)) };
}

/** Takes in approvals and questions that have opened or closed. Time spent waiting for a person moves the deadline by as much. */
export function withApprovals(before: StartedRun, events: AskEvent[], now: number): StartedRun {
  if (events.length === 0) return before;
  const answerers = events.flatMap((event) => (event.type === "question" && event.by) || []);
  const run = withSpeakers(before, answerers);
  const { since = now, approvals: earlier = [] } = run.waiting ?? {};
  const latest = new Map([...earlier, ...events].map((event) => [event.code, event]));
  const approvals = [...latest.values()].filter(({ state }) => state === "pending").map(shortened);
  if (approvals.length > 0) return { ...run, waiting: { since, approvals } };
  return { ...run, waiting: undefined, deadline: run.deadline + (run.stop ? 0 : now - since) };
}

/** The event that opens an approval has its whole subject. Those that close it need not repeat it all. */
export function shortened(event: AskEvent): AskEvent {
  if (event.type === "question") return event;
  return { ...event, subject: clip(event.subject, CLOSED_SUBJECT_CHARS), diff: undefined };
}

/** Closes the pending approvals and questions of an attempt that is over, and gives the events that say so. */
export function expireApprovals(run: Run, { effects }: Change): RunEvent[] {
  const approvals = waitOf(run)?.approvals ?? [];
  if (approvals.length > 0) effects.push({ type: "expire_approvals" });
  return approvals.map((event) => ({ ...event, state: "expired" }));
}

/** Says that no runner is there, or that the run's own is silent or back. Silence alone never ends a run. */
export function withRunnerNews(run: Run, news: RunnerNews, change: Change): Run {
  if (news.kind === "no_runner") {
    if (run.phase !== "dispatched" || run.toldNoRunner || run.work) return run;
    const { agent, limits } = run.turn;
    const notice = (name: string): string =>
      `No runner is online for ${name}. Your message is queued, and waits for one for up to ${duration(limits.runner_wait_ms)}.`;
    change.effects.push({ type: "notice", markdown: notice(inlineCode(agent.id)) });
    return withEvents(
      { ...run, toldNoRunner: true },
      [{ type: "status", message: notice(agent.id), notice: true }],
      change,
    );
  }
  const silent = news.kind === "silent";
  if (run.phase !== "started" || run.attempt.offer !== news.offer || silent === Boolean(run.attempt.silent)) return run;
  const message = silent
    ? "The runner is silent. The run may still be going on, so it is waited for."
    : "The runner is back.";
  return withStatus({ ...run, attempt: { ...run.attempt, silent } }, message, change);
}

/** The first news of polled work is told to the chat. Later news only updates its progress message. */
export function withNewsOfWork(run: StartedRun, text: string, change: Change): StartedRun {
  const message = clip(text, 1000);
  if (!message || message === run.activity.doing) return run;
  if (!run.work) change.effects.push({ type: "notice", markdown: message });
  return withStatus(run, message, change);
}

function withStatus(run: StartedRun, message: string, change: Change): StartedRun {
  return withEvents({ ...run, activity: { ...run.activity, doing: message } }, [{ type: "status", message }], change);
}

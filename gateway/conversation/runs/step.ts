/**
 * The only place where a run changes. `step` is pure: it reads no clock and no database, and says in its effects what
 * must be stored or done. An input that does not fit the run's phase changes nothing, so any may come late or twice.
 */
import { pollingOf } from "#protocol/config/agent.ts";
import type { DeliveryState } from "#protocol/delivery.ts";
import type { ErrorDetail } from "#protocol/errors.ts";
import type { AgentEvent, EventOf, RunEvent } from "#protocol/events.ts";
import type { StartRequest } from "#protocol/job.ts";
import type { Usage } from "#protocol/run.ts";
import { fileKey, infoOf, uploadId } from "../../artifacts/keys.ts";
import type { BudgetPass, Headroom } from "../../model/budget.ts";
import type {
  AskEvent,
  Child,
  DispatchedRun,
  EndedRun,
  Ending,
  JoinedMessage,
  PolledWork,
  Run,
  RunBase,
  RunnerNews,
  StartedRun,
  StoredOutcome,
} from "../../model/run.ts";
import { fitReply, noRunnerError, RUNNER_LOST, stoppedError, withWhatIsLeft } from "./endings.ts";
import {
  audit,
  expireApprovals,
  withApprovals,
  withEvents,
  withMessages,
  withNewsOfWork,
  withNotices,
  withReported,
  withRunnerNews,
  withTaken,
  type Change,
  type RunEffect,
} from "./events.ts";
import { advancesSession, afterPoll, goesOnToTool, nextPoll, outOfMinutesAt, statusOf, waitOf } from "./rules.ts";
import { budgetStop, priced, unpricedNotices, usageWith } from "./spending.ts";

const MAX_ATTEMPTS = 3;
/** How long a runner has to hear of a cancel, and then again to save its work and confirm. */
const CANCEL_GRACE_MS = 30_000;
/** A new run's deadline is first looked at this soon. Its start then writes no new time, and a short run never does. */
const FIRST_CHECK_MS = 60_000;

export type RunInput =
  /** `first` says that no unfinished turn is ahead of it. */
  | { type: "created"; first: boolean; pass?: BudgetPass }
  | { type: "budgets_passed"; pass: BudgetPass }
  | ({ type: "prepared"; first: boolean; notices: string[] } & Pick<RunBase, "files" | "workspace" | "pullRequest">)
  /** The turn ahead of it has ended. Its wait for a runner counts from `since`. */
  | { type: "first_in_line"; since: number }
  /** It is a message to an aside, and now waits for this run instead. */
  | { type: "moved_behind"; id: string }
  /** `messages` are those that wait for it and go into its prompt, and `events` say so. */
  | { type: "start"; request: StartRequest; messages?: JoinedMessage[]; events?: EventOf<"message">[] }
  /** Messages for the attempt under way. */
  | { type: "steered"; messages: JoinedMessage[] }
  /** The agent of the run `into` has taken in this run's message. */
  | { type: "joined"; into: string }
  /** `count` is how many new events the attempt reported. Approvals that it had asked before are not in `events`. */
  | { type: "report"; count: number; events: AgentEvent[]; outcome?: StoredOutcome }
  | { type: "approvals_closed"; events: AskEvent[] }
  | { type: "delegated"; child: Child }
  | { type: "runner_news"; news: RunnerNews }
  /** The runner no longer works on this offer. */
  | { type: "disowned"; offer: string }
  | { type: "stop"; by: string; budget?: string }
  | { type: "deadline" | "out_of_minutes" | "undone" }
  /** It ends without word from an executor. */
  | { type: "fail"; error: ErrorDetail }
  /** A Worker has done the work itself, beginning when the run was created. */
  | { type: "answered"; pass?: BudgetPass; events: AgentEvent[]; text: string; usage?: Usage; error?: ErrorDetail }
  | { type: "delivered"; slot: number; state: DeliveryState };

export function step(before: Run, input: RunInput, now: number): { run: Run; effects: RunEffect[] } {
  const change: Change = { now, effects: [] };
  const run = next(before, input, change);
  if (input.type === "created" || hasMoved(before, run)) followMove(run, change);
  return { run, effects: change.effects };
}

function next(run: Run, input: RunInput, change: Change): Run {
  if (run.phase === "ended") return afterEnd(run, input);
  switch (input.type) {
    case "created":
      if (run.phase === "preparing") change.effects.push({ type: "schedule", kind: "prepare" });
      return dispatchIf(input.first, withPass(run, input.pass, change), change);
    case "budgets_passed":
      if (run.phase !== "preparing" || run.budget) return run;
      return withPass({ ...run, todo: { ...run.todo, allowances: [] } }, input.pass, change);
    case "prepared": {
      if (run.phase !== "preparing" || run.todo.allowances.length > 0) return run;
      const { files, workspace, pullRequest } = input;
      const ready: Run = { ...baseOf(run), phase: "lined_up", files, workspace, pullRequest };
      return dispatchIf(input.first, withNotices(ready, input.notices, change), change);
    }
    case "first_in_line":
      if (run.phase === "lined_up") change.effects.push({ type: "left_line" });
      return dispatchIf(true, run, change, input.since);
    case "moved_behind":
      return run.phase === "lined_up" ? { ...run, behind: input.id } : run;
    case "start":
      return run.phase === "dispatched" ? start(run, input, change) : run;
    case "steered":
      if (run.phase !== "started" || !run.attempt.steerable || run.stop || input.messages.length === 0) return run;
      change.effects.push({ type: "schedule", kind: "nudge" });
      return withMessages(run, input.messages);
    case "joined":
      return run.phase === "lined_up" ? join(run, input.into, change) : run;
    case "report":
      return run.phase === "started" ? report(run, input, change) : run;
    case "approvals_closed":
      if (run.phase !== "started") return run;
      change.effects.push({ type: "schedule", kind: "nudge" });
      return withEvents(withApprovals(run, input.events, change.now), input.events, change);
    case "delegated":
      return { ...run, children: [...(run.children ?? []), input.child] };
    case "runner_news":
      return withRunnerNews(run, input.news, change);
    case "disowned":
      return run.phase === "started" && run.attempt.offer === input.offer ? loseAttempt(run, change) : run;
    case "stop":
      return stop(run, { by: input.by, budget: input.budget }, change);
    case "deadline":
      return atDeadline(run, change);
    case "out_of_minutes":
      return stopIfSpent(run, ["run_minutes"], change);
    case "fail":
      return abandon(run, input.error, change);
    case "answered": {
      const usage = input.usage && priced(run.turn, input.usage);
      const done = { ...withPass(run, input.pass, change), startedAt: run.createdAt, attempts: 1, usage };
      const ending = { error: input.error, artifacts: [], rejectedArtifacts: [] };
      return end(withEvents(done, input.events, change), ending, input.text, change);
    }
    default:
      return run;
  }
}

function afterEnd(run: EndedRun, input: RunInput): EndedRun {
  if (input.type === "undone") return { ...run, undone: true };
  if (input.type !== "delivered") return run;
  return { ...run, deliveries: Object.assign([...run.deliveries], { [input.slot]: input.state }) };
}

/** Whether the run's timers, its children or the ledger need to hear of a change. Most reports make no such change. */
function hasMoved(before: Run, run: Run): boolean {
  const standing = (each: Run): unknown[] => [
    each.phase,
    each.stop,
    each.budget,
    waitOf(each),
    "deadline" in each && each.deadline,
  ];
  const earlier = standing(before);
  return standing(run).some((value, index) => value !== earlier[index]);
}

function followMove(run: Run, { now, effects }: Change): void {
  const firstCheck = run.attempts === 0 ? now + FIRST_CHECK_MS : Infinity;
  if ("deadline" in run) effects.push({ type: "check_deadline", by: Math.min(run.deadline, firstCheck) });
  if (run.turn.chat && ["running", "waiting"].includes(statusOf(run)))
    effects.push({ type: "schedule", kind: "progress" });
  if (run.children) effects.push({ type: "schedule", kind: "stop_children" });
  effects.push({ type: "index" });
}

/** The run without what belongs to its phase alone. */
function baseOf(run: Exclude<Run, EndedRun>): RunBase {
  const {
    phase: _phase,
    todo: _todo,
    deadline: _deadline,
    work: _work,
    toldNoRunner: _told,
    attempt: _attempt,
    waiting: _waiting,
    ...base
  } = run as Run & Record<string, unknown>;
  return base;
}

function withPass<Phase extends Run>(run: Phase, pass: BudgetPass | undefined, change: Change): Phase {
  return pass
    ? withNotices({ ...run, budget: { key: pass.key, headroom: pass.headroom } }, pass.warnings, change)
    : run;
}

function dispatchIf(first: boolean, run: Run, change: Change, since = change.now): Run {
  if (run.phase !== "lined_up") return run;
  if (first || (run.turn.aside && !run.behind)) return dispatch(run, undefined, change, since);
  if (run.whileBusy) change.effects.push({ type: "lined_up" });
  return run;
}

/** The wait for a runner counts from `since`, or from when polled work is next due. */
function dispatch(run: Exclude<Run, EndedRun>, work: PolledWork | undefined, change: Change, since = change.now): Run {
  change.effects.push({ type: "schedule", kind: "dispatch", at: work?.nextAt });
  const deadline = (work?.nextAt ?? since) + run.turn.limits.runner_wait_ms;
  return { ...baseOf(withEvents(run, expireApprovals(run, change), change)), phase: "dispatched", deadline, work };
}

function start(run: DispatchedRun, input: Extract<RunInput, { type: "start" }>, change: Change): Run {
  const { now, effects } = change;
  const { request, messages = [], events = [] } = input;
  const { runner_id, offer, timeout_ms, steerable } = request;
  // An attempt that is repeated starts from the session as it was, so it is told again what the lost one had taken in.
  const taken = run.messages?.filter((message) => message.taken);
  const inPrompt = (taken?.length ?? 0) + messages.length;
  const { file_retention_ms, runner_grace_ms } = run.turn.limits;
  const started: StartedRun = {
    ...baseOf(run),
    phase: "started",
    startedAt: run.startedAt ?? now,
    deadline: now + timeout_ms + runner_grace_ms,
    attempts: run.attempts + 1,
    attempt: {
      runner: runner_id,
      offer,
      reported: 0,
      usageBefore: run.usage,
      filesExpireAt: now + file_retention_ms,
      steerable,
      inPrompt,
    },
    work: run.work,
    messages: taken,
  };
  const at = outOfMinutesAt(started);
  if (at !== undefined) effects.push({ type: "schedule", kind: "out_of_minutes", at });
  const ids = messages.map(({ id }) => id);
  return withEvents(withTaken(withMessages(started, messages), ids, change), events, change);
}

/** The run ends with no answer of its own: the run that took its message gives one. */
function join(run: Exclude<Run, EndedRun>, into: string, change: Change): Run {
  const { now, effects } = change;
  // A budget's warning is given only once, so it must not end with this run.
  effects.push(...run.notices.map((markdown): RunEffect => ({ type: "notice", markdown })));
  effects.push({ type: "left_line" }, { type: "expires" });
  const events: RunEvent[] = [
    { type: "status", message: `The run ${into} has taken in this message, and answers it.` },
    { type: "result", text: "" },
  ];
  const ending = { artifacts: [], rejectedArtifacts: [] };
  return {
    ...baseOf(withEvents(run, events, change)),
    phase: "ended",
    endedAt: now,
    ending,
    joined: into,
    deliveries: [],
  };
}

function report(before: StartedRun, input: Extract<RunInput, { type: "report" }>, change: Change): Run {
  const { count, events, outcome } = input;
  const attempt = { ...before.attempt, reported: before.attempt.reported + count };
  const run = count > 0 ? withReported({ ...before, attempt }, events, change) : before;
  if (outcome) return finishAttempt(withSpend(run, outcome, change), outcome, change);
  const heard = cancelHeard(run, change.now) ?? run;
  return goesOnToTool(events) ? stopIfSpent(heard, ["usd", "tokens"], change) : heard;
}

/** Takes in what the attempt spent. A runner that stopped it at its cap does not know which budget that was. */
function withSpend(before: StartedRun, { usage, error }: StoredOutcome, change: Change): StartedRun {
  const run = usage ? { ...before, usage: usageWith(before, usage) } : before;
  const order = error?.code === "over_budget" && !run.stop && budgetStop(run, ["usd", "tokens"], change.now);
  return order ? withStop(run, order, change) : run;
}

function finishAttempt(run: StartedRun, outcome: StoredOutcome, change: Change): Run {
  const after = pollingOf(run.turn.agent) ? afterPoll(run, outcome, change.now) : { error: outcome.error };
  if ("work" in after) return dispatch(withNewsOfWork(run, outcome.text, change), after.work, change);
  const wasStopped = after.error?.code === "cancelled" || after.error?.code === "over_budget";
  const error = wasStopped && run.stop ? stoppedError(run.stop) : after.error;
  const artifacts = outcome.artifacts.slice(0, run.turn.limits.files).map((file, index) => ({
    ...file,
    key: file.key ?? fileKey(run.attempt.filesExpireAt, uploadId(run.id, run.attempts, index)),
  }));
  const { rejected_artifacts: rejectedArtifacts, sandbox, repo, pushed, pull_request } = outcome;
  const ending: Ending = { error, artifacts, rejectedArtifacts, sandbox, repo, pushed, pull_request };
  if (error && outcome.kept) ending.kept = run.session && advancesSession(outcome) ? "session" : "artifacts";
  change.effects.push({ type: "save_session", outcome }, ...auditPublished(run, ending));
  if (pull_request && run.turn.agent.max_follow_ups !== undefined)
    change.effects.push({ type: "schedule", kind: "announce_pull" });
  return end(run, ending, outcome.text, change);
}

function auditPublished(run: Run, { repo = "its repository", pushed, pull_request: pull }: Ending): RunEffect[] {
  const record = (action: string, detail: string): RunEffect =>
    audit(run, run.turn.identity, action, detail, pull?.url);
  return [
    ...(pushed ? [record("branch.pushed", `${pushed.commit} to ${pushed.branch} of ${repo}`)] : []),
    ...(pull?.opened ? [record("pull_request.opened", `#${pull.number} from ${pull.branch} of ${repo}`)] : []),
  ];
}

function withStop<Phase extends Run>(run: Phase, order: NonNullable<Run["stop"]>, change: Change): Phase {
  const why = order.budget === undefined ? "" : `. ${order.budget} is used up.`;
  change.effects.push(audit(run, order.by, "run.stopped", `a run of ${run.turn.identity}${why}`));
  return { ...run, stop: order };
}

function stop(before: Exclude<Run, EndedRun>, order: NonNullable<Run["stop"]>, change: Change): Run {
  if (before.stop) return before;
  const run = withStop(before, order, change);
  if (run.phase === "dispatched" && run.work)
    return dispatch(run, nextPoll(run, run.work.handle, 0, change.now), change);
  if (run.phase !== "started") return abandon(run, stoppedError(order), change);
  change.effects.push({ type: "schedule", kind: "nudge" });
  return cancelAsked(run, order.by, change.now);
}

/** Gives the runner its time to save. A look at polled work is left to finish, since only the next attempt can cancel. */
export function cancelAsked(run: StartedRun, by: string, now: number): StartedRun {
  const stopping = { ...run, stop: { ...run.stop, by } };
  if (pollingOf(run.turn.agent)) return stopping;
  // A run that waits for a person may be past its deadline, which the wait has yet to move.
  const deadline = Math.min(run.deadline + now - (run.waiting?.since ?? now), now + CANCEL_GRACE_MS);
  return { ...stopping, deadline, attempt: { ...run.attempt, cancelUnheardSince: now } };
}

/** The time that a cancel took to reach the runner does not come out of its time to save. */
export function cancelHeard(run: StartedRun, now: number): StartedRun | undefined {
  const { cancelUnheardSince: since, ...attempt } = run.attempt;
  return since === undefined ? undefined : { ...run, deadline: run.deadline + now - since, attempt };
}

/** A budget that is used up stops a run as a person does, so the agent's `on_stop` applies. */
function stopIfSpent(run: Exclude<Run, EndedRun>, units: Headroom["unit"][], change: Change): Run {
  const order = budgetStop(run, units, change.now);
  return order ? stop(run, order, change) : run;
}

function atDeadline(run: Exclude<Run, EndedRun>, change: Change): Run {
  if (!("deadline" in run) || run.deadline > change.now) return run;
  // A run that waits for a person gets a new deadline when its last approval closes.
  if (run.phase === "started") return run.waiting && !run.stop ? run : loseAttempt(run, change);
  return abandon(run, noRunnerError(run), change);
}

/** The attempt will never report: its runner has disowned it, or its deadline has passed. */
function loseAttempt(run: StartedRun, change: Change): Run {
  if (run.work) return dispatch(run, nextPoll(run, run.work.handle, run.work.failures, change.now), change);
  if (run.stop) return abandon(run, stoppedError(run.stop), change);
  if (run.turn.agent.retry !== "safe" || run.attempts >= MAX_ATTEMPTS) return abandon(run, RUNNER_LOST, change);
  const message = "The runner was lost. Starting again, as this agent is safe to repeat.";
  return withEvents(dispatch(run, undefined, change), [{ type: "status", message }], change);
}

/** Ends a run without word from its executor, which is told afterwards. */
function abandon(run: Exclude<Run, EndedRun>, error: Ending["error"], change: Change): Run {
  if ("deadline" in run) change.effects.push({ type: "schedule", kind: "withdraw" });
  return end(run, { error, artifacts: [], rejectedArtifacts: [] }, "", change);
}

function end(run: Exclude<Run, EndedRun>, reported: Ending, text: string, change: Change): Run {
  const { now, effects } = change;
  const ending = withWhatIsLeft(run, reported);
  const { error } = ending;
  const events: RunEvent[] = [
    ...expireApprovals(run, change),
    ...ending.artifacts.map((file): RunEvent => ({ type: "artifact", artifact: infoOf(file) })),
    error ? { ...error, type: "error", retryable: error.retryable ?? false } : { type: "result", text: "" },
  ];
  const base = baseOf(withEvents(withNotices(run, unpricedNotices(run), change), events, change));
  if ("deadline" in run) effects.push({ type: "unschedule", kind: "deadline" });
  if (run.budget) effects.push({ type: "unschedule", kind: "out_of_minutes" });
  effects.push({ type: "answer", text: fitReply(text, run.turn.limits.reply_bytes) }, { type: "expires" });
  const runner = run.phase === "started" ? run.attempt.runner : undefined;
  return { ...base, phase: "ended", endedAt: now, ending, runner, deliveries: [] };
}

/** Steps a run, and stores the run and its effects. Call these inside a transaction. */
import { SallyportError } from "#protocol/errors.ts";
import type { Database } from "../../durable/database.ts";
import type { BudgetPass } from "../../model/budget.ts";
import type { EndedRun, PreparingRun, Run, RunBase } from "../../model/run.ts";
import type { Turn } from "../../model/turn.ts";
import { expirePending } from "../approvals/chat.ts";
import { newId, SHARDS_PER_IDENTITY } from "../ids.ts";
import { feedAudit, feedRun } from "../ledger-feed.ts";
import { acknowledge, updateAcknowledgement, withdrawRepoQuestion } from "../outbox/acknowledgements.ts";
import { authorOf, post, postNotice } from "../outbox/queue.ts";
import { reactToArrival } from "../outbox/reactions.ts";
import type { ConversationStore } from "../schema.ts";
import { advanceSession, enterSession } from "../sessions/sessions.ts";
import { answerMarkdown, filesForChat, replyAlone } from "./endings.ts";
import type { RunEffect } from "./events.ts";
import { forgetWhenDue } from "./expiry.ts";
import { isJoining, readyToJoin } from "./joining.ts";
import { isOver, mentionFor } from "./rules.ts";
import { step, type RunInput } from "./step.ts";
import { findRun, hasFewerUnfinished, insertRun, nextInLine, runsBehind, saveEvents, saveRun } from "./store.ts";
import { destinationsOf } from "./view.ts";

export interface NewRun extends Partial<Pick<RunBase, "files" | "workspace" | "pullRequest" | "whileBusy" | "behind">> {
  /** Given by a caller that tells a repeat by it. */
  id?: string;
  turn: Turn;
  /** In place of the session that its sender is in now. */
  session?: RunBase["session"];
  message: string;
  pass?: BudgetPass;
  /** What is left to do before it can be dispatched. */
  todo?: PreparingRun["todo"];
}

/** A run before its first step. */
export function draftRun(request: NewRun, id: string, createdAt: number): Run {
  const { turn, files = [], workspace, pullRequest, whileBusy, behind, todo } = request;
  const empty = { attempts: 0, transcript: { events: 0, bytes: 0, cut: false }, notices: [], activity: { tail: "" } };
  const base = { id, turn, createdAt, files, workspace, pullRequest, whileBusy, behind, ...empty };
  return todo ? { ...base, phase: "preparing", todo } : { ...base, phase: "lined_up" };
}

export function createRun(store: ConversationStore, request: NewRun): Run {
  const { turn, message, pass } = request;
  checkRoom(store.db, turn);
  const session = turn.aside ? undefined : (request.session ?? enterSession(store, turn));
  const ahead = runAhead(store.db, request);
  const behind = request.behind ?? (request.whileBusy && ahead?.id);
  const draft = { ...draftRun(request, request.id ?? newId("run", turn.conversation), store.now()), session, behind };
  const first = isOver(ahead);
  // A message that can only wait is marked when its turn comes, so that a burst of them costs no calls.
  if (first || request.whileBusy) reactToArrival(store, draft);
  return storeNewRun(store, step(draft, { type: "created", first, pass }, store.now()), message);
}

/** The run that is at work in the line, or the aside that a message was sent to. */
function runAhead(db: Database, { turn, behind }: Pick<Run, "turn" | "behind">): Run | undefined {
  if (!turn.aside) return nextInLine(db);
  return behind === undefined ? undefined : findRun(db, behind);
}

export function storeNewRun(store: ConversationStore, { run, effects }: ReturnType<typeof step>, message: string): Run {
  insertRun(store.db, run, message, replyIn(effects));
  storeEffects(store, run, effects);
  return run;
}

function checkRoom(db: Database, { aside, chat, limits }: Turn): void {
  const shared = aside && !chat;
  // One more than may wait, for the turn that is being answered.
  const room = shared ? Math.ceil(limits.queued_runs / SHARDS_PER_IDENTITY) : limits.queued_turns + 1;
  if (hasFewerUnfinished(db, room)) return;
  const message = shared ? "You have too many unfinished runs." : `${room - 1} messages are already waiting here.`;
  throw new SallyportError("queue_full", message);
}

/** `before` must have been read in this transaction, since the run's last change. */
export function advance(store: ConversationStore, before: Run, input: RunInput): Run {
  const { run, effects } = step(before, input, store.now());
  if (run !== before) {
    saveRun(store.db, before, run, replyIn(effects));
    store.changes.announce(run.id);
  }
  storeEffects(store, run, effects);
  if (run.phase === "ended" && replyIn(effects) !== undefined) letNextIn(store, run);
  return run;
}

/** Gives nothing if the run is no longer kept. */
export function advanceById(store: ConversationStore, runId: string, input: RunInput): Run | undefined {
  const run = findRun(store.db, runId);
  return run && advance(store, run, input);
}

/** The handler of `deadline`, which may come early. Gives the time at which to come again. */
export function checkDeadline(store: ConversationStore, runId: string): number | undefined {
  // Read first: a deadline that passes during the step may not have been seen by it.
  const now = store.now();
  const run = store.transact(() => advanceById(store, runId, { type: "deadline" }));
  return run && "deadline" in run && run.deadline > now ? run.deadline : undefined;
}

function replyIn(effects: RunEffect[]): string | undefined {
  return effects.find((effect) => effect.type === "answer")?.text;
}

/** All the events of one step are one row. */
function storeEvents(db: Database, runId: string, effects: RunEffect[]): void {
  const batches = effects.filter((effect) => effect.type === "events");
  const last = batches.at(-1);
  if (last) saveEvents(db, runId, last.lastSeq, `[${batches.map(({ json }) => json.slice(1, -1)).join()}]`);
}

function storeEffects(store: ConversationStore, run: Run, effects: RunEffect[]): void {
  storeEvents(store.db, run.id, effects);
  for (const effect of effects) {
    if (effect.type === "schedule") store.effects.record(effect.kind, run.id, effect.at);
    if (effect.type === "unschedule") store.effects.drop(effect.kind, run.id);
    if (effect.type === "check_deadline") store.effects.recordBy("deadline", run.id, effect.by);
    if (effect.type === "expires" && run.phase === "ended") forgetWhenDue(store, run);
    if (effect.type === "notice" && run.turn.chat) postNotice(store, authorOf(run), run.turn.chat, effect.markdown);
    if (effect.type === "audit") feedAudit(store, effect.record);
    if (effect.type === "expire_approvals") expirePending(store, run);
    if (effect.type === "lined_up") lineUp(store, run);
    if (effect.type === "left_line") updateAcknowledgement(store, run);
    if (effect.type === "left_line" && !run.whileBusy) reactToArrival(store, run);
    if (effect.type === "taken") join(store, effect.id, run);
    if (effect.type === "save_session") advanceSession(store, run, effect.outcome);
    if (effect.type === "answer" && run.phase === "ended") answer(store, run, effect.text);
    if (effect.type === "index") feedRun(store, run);
  }
}

/** Ends a message that the agent has taken in. Whatever was sent to that message now waits for the run that took it. */
function join(store: ConversationStore, messageId: string, { id }: Run): void {
  const message = advanceById(store, messageId, { type: "joined", into: id });
  if (!message?.turn.aside) return;
  for (const waiting of runsBehind(store.db, message)) advance(store, waiting, { type: "moved_behind", id });
}

/** The first message that missed an aside is the next turn, and those that can steer are answered with it. */
function releaseMissed(store: ConversationStore, aside: Run): void {
  const [first, ...rest] = runsBehind(store.db, aside);
  if (!first) return;
  const ownTurn: RunInput = { type: "first_in_line", since: store.now() };
  advance(store, first, ownTurn);
  for (const missed of rest)
    advance(store, missed, missed.whileBusy ? { type: "moved_behind", id: first.id } : ownTurn);
}

/** Hands an attempt under way the messages that have become ready for it. */
function steer(store: ConversationStore, run: Run | undefined): Run | undefined {
  if (run?.phase !== "started") return run;
  return advance(store, run, { type: "steered", messages: readyToJoin(store.db, run) });
}

function lineUp(store: ConversationStore, run: Run): void {
  const ahead = steer(store, runAhead(store.db, run));
  if (ahead) acknowledge(store, run, ahead, isJoining(store.db, ahead, run));
}

/** Puts the reply in the outbox for each destination. */
function answer(store: ConversationStore, run: EndedRun, text: string): void {
  withdrawRepoQuestion(store, run);
  for (const [slot, to] of destinationsOf(run).entries()) {
    if ("replyOnly" in to) {
      post(store, authorOf(run), { to, role: "answer", slot }, replyAlone(run, text));
      continue;
    }
    const markdown = "url" in to ? "" : answerMarkdown(run, text);
    const files = "url" in to ? run.ending.artifacts : filesForChat(run.ending);
    const mention = to === run.turn.chat ? mentionFor(run) : undefined;
    // A mention needs some text to open, which an answer of files alone lacks.
    post(store, authorOf(run), { to, role: "answer", slot, files, mention }, markdown || (mention ? "Done." : ""));
  }
}

/** Starts what has waited for a run that has now answered. */
function letNextIn(store: ConversationStore, run: EndedRun): void {
  if (run.turn.aside) return releaseMissed(store, run);
  // If this run was a message that never became ready, those behind it may steer now.
  const next = steer(store, nextInLine(store.db));
  if (next?.phase !== "lined_up") return;
  // A turn behind one that found no runner has waited for a runner too, if it is for the same agent.
  const waited = run.ending.error?.code === "no_runner" && next.turn.agent.id === run.turn.agent.id;
  advance(store, next, { type: "first_in_line", since: waited ? next.createdAt : store.now() });
}

/** Sends the next part in a lane. A part that fails is set aside, and never holds up the rest. */
import { messageIdIn } from "#protocol/delivery.ts";
import { messageOf } from "#protocol/errors.ts";
import type { SendOutcome } from "../../channels/channel.ts";
import { log } from "../../log.ts";
import { clip } from "../../text.ts";
import { backoffMs } from "../../time.ts";
import { rememberAnswer } from "../inbox/quotes.ts";
import { advanceById } from "../runs/advance.ts";
import { isOver } from "../runs/rules.ts";
import { findRun } from "../runs/store.ts";
import type { ConversationStore } from "../schema.ts";
import { hasMissingPart, keepUntilReported, listAsUndelivered, recordFailure, unlistIfSettled } from "./failures.ts";
import { editedBy, forgetPosted, rememberPosted } from "./posted.ts";
import { forgetProgress, noteFirstSend, progressNote } from "./progress-notes.ts";
import { deleteOutgoing, headOfLane, saveOutgoing, type OutboxMessage, type Queued } from "./queue.ts";
import { reactToEnd } from "./reactions.ts";

/** An exit, made for one message. */
export interface Sender {
  /** Sending a part again with the same key cannot double it. */
  idempotent: boolean;
  /** A part that was accepted may be reported failed later. */
  reportsFailuresLater?: boolean;
  /** A message that was sent can be changed. */
  canEdit?: boolean;
  /** `inPlace` says that the first part will take the place of the message that this one edits. */
  render(markdown: string, inPlace?: boolean): Promise<unknown[]>;
  send(part: unknown, key: string, replaces: string | undefined): Promise<SendOutcome>;
}

export type Verdict =
  | { state: "pending"; notBefore: number }
  | { state: "sent"; messageId?: string }
  | { state: "failed" | "unknown"; reason: string };

/**
 * A part that may have arrived is sent again only where that cannot double it. Elsewhere it is recorded as unknown,
 * and an operator decides.
 */
export function judge(
  message: Pick<OutboxMessage, "tries" | "giveUpAt">,
  outcome: SendOutcome,
  repeatable: boolean,
  now: number,
): Verdict {
  if (outcome.kind === "sent") return { state: "sent", messageId: outcome.messageId };
  if (outcome.kind === "failed") return { state: "failed", reason: outcome.reason };
  const asked = (outcome.kind === "retry" && outcome.afterMs) || 0;
  // A wait of nothing, or less, would be a tight loop for as long as the message is tried.
  const notBefore = now + (asked > 0 ? asked : backoffMs(message.tries));
  if ((outcome.kind === "retry" || repeatable) && notBefore <= message.giveUpAt) return { state: "pending", notBefore };
  return { state: outcome.kind === "retry" ? "failed" : "unknown", reason: outcome.reason };
}

export function afterTry(message: OutboxMessage, verdict: Verdict): OutboxMessage {
  if (verdict.state === "pending")
    return { ...message, sending: false, tries: message.tries + 1, notBefore: verdict.notBefore };
  const state = message.state === "failed" || verdict.state === "sent" ? message.state : verdict.state;
  return { ...message, sending: false, tries: 0, parts: message.parts?.slice(1), done: message.done + 1, state };
}

const RENDER_TRIES = 3;

/** An earlier release may have begun to write such an answer over its progress message, so that is carried through. */
function replacesProgress({ to, slot, anew }: OutboxMessage): boolean {
  return !("url" in to) && slot === 0 && !anew;
}

/** Renders the message if need be, into `queued.message.parts`, and tries its first part. */
async function tryPart(store: ConversationStore, sender: Sender, queued: Queued): Promise<SendOutcome> {
  const { message } = queued;
  if (message.sending) return { kind: "unknown", reason: "The gateway restarted while this was being sent." };
  const key = `${message.id}-${message.done}`;
  const edited = sender.canEdit && message.done === 0 ? editedBy(store.db, message) : undefined;
  if (message.edits && !message.edits.orSend && !edited && !message.parts) return { kind: "sent" };
  try {
    const parts = message.parts ?? (await sender.render(queued.markdown, edited !== undefined));
    if (parts.length === 0) return { kind: "sent" };
    // Parts that cannot be stored must not reach `queued`, or the failure could not be stored either.
    store.transact(() => {
      saveOutgoing(store.db, queued.row, { ...message, parts, sending: true });
      if (sender.reportsFailuresLater) keepUntilReported(store, key, { ...queued, message: { ...message, parts } });
    });
    message.parts = parts;
  } catch (error) {
    return {
      kind: message.tries < RENDER_TRIES ? "retry" : "failed",
      reason: `It could not be rendered: ${messageOf(error)}`,
    };
  }
  const overProgress = replacesProgress(message) && message.done === 0;
  const replaces = overProgress ? progressNote(store.db, message.author.id ?? "").messageId : edited;
  return sender
    .send(message.parts[0], key, replaces)
    .catch((error: unknown) => ({ kind: "unknown", reason: messageOf(error) }));
}

/** An operator can see a message that is being retried, and why. The ledger hears of it once. */
function noteRetry(store: ConversationStore, message: OutboxMessage, reason: string): void {
  if (!message.lastTry) listAsUndelivered(store, message);
  message.lastTry = { state: "pending", reason: clip(reason, 1000), at: store.now() };
}

function settlePart(store: ConversationStore, queued: Queued, verdict: Verdict): void {
  if ("reason" in verdict) recordFailure(store, queued, verdict);
  const message = afterTry(queued.message, verdict);
  // Nobody is given buttons to allow what they may not have been shown.
  const unshown = message.caption !== undefined && message.state !== "sent";
  const hasMore = !unshown && Boolean(message.parts?.length);
  if (verdict.state === "pending" || hasMore) return saveOutgoing(store.db, queued.row, message);
  deleteOutgoing(store.db, queued.row);
  if (message.lastTry || message.id !== messageIdIn(message.id)) unlistIfSettled(store, message.id);
  if (message.patch) store.effects.record("tidy_session", message.patch.session);
  const { author, slot, state, tag } = message;
  if (tag && verdict.state === "sent" && verdict.messageId) rememberPosted(store.db, author.id, tag, verdict.messageId);
  if (message.edits && !author.id) forgetPosted(store.db, message.edits.tag);
  if (!author.id || slot === undefined) return;
  // The progress message holds the answer now, so a replay must not write over it.
  if (replacesProgress(message)) forgetProgress(store.db, author.id);
  const failedLater = state === "sent" && hasMissingPart(store.db, message);
  const run = advanceById(store, author.id, { type: "delivered", slot, state: failedLater ? "failed" : state });
  if (slot !== 0 || !run?.turn.chat) return;
  if (progressNote(store.db, run.id).messageId) store.effects.record("progress", run.id);
  reactToEnd(store, run);
}

/** A progress message gets one try here, so that nothing behind it waits. Its run sends another when the time comes. */
async function deliverProgress(store: ConversationStore, sender: Sender | undefined, queued: Queued): Promise<void> {
  const { author, progress } = queued.message;
  const runId = author.id ?? "";
  // Earlier releases sent edits this way too.
  const isWanted = !isOver(findRun(store.db, runId)) && !progressNote(store.db, runId).messageId;
  const outcome = sender && isWanted ? await tryPart(store, sender, queued) : undefined;
  store.transact(() => {
    deleteOutgoing(store.db, queued.row);
    if (outcome) noteFirstSend(store, runId, outcome, progress?.plan.length);
  });
}

export async function deliverNext(
  store: ConversationStore,
  lane: string,
  senderFor: (message: OutboxMessage) => Sender | undefined,
): Promise<number | undefined> {
  const queued = headOfLane(store.db, lane);
  if (!queued) return undefined;
  const { message } = queued;
  if (message.role === "progress") {
    await deliverProgress(store, senderFor(message), queued);
    return store.now();
  }
  if (message.notBefore > store.now()) return message.notBefore;
  const sender = senderFor(message);
  const outcome: SendOutcome = sender
    ? await tryPart(store, sender, queued)
    : { kind: "failed", reason: "The channel is no longer in the config." };
  const verdict = judge(message, outcome, sender?.idempotent ?? false, store.now());
  store.transact(() => {
    const { id, limits } = message.author;
    // The platforms that cannot edit a message cannot read one back either.
    if (verdict.state === "sent" && verdict.messageId && id && message.slot !== undefined && !sender?.canEdit)
      rememberAnswer(store, verdict.messageId, id, limits.dedupe_retention_ms);
    if (verdict.state === "pending" && "reason" in outcome) noteRetry(store, message, outcome.reason);
    settlePart(store, queued, verdict);
  });
  if (verdict.state === "pending" && "reason" in outcome) {
    log("info", "delivery will be tried again", { run_id: message.author.id, reason: outcome.reason });
  }
  return headOfLane(store.db, lane) && store.now();
}

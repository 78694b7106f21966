/** Sends the next part in a lane. A part that fails is set aside, and never holds up the rest. */
import { messageOf } from "#protocol/errors.ts";
import type { SendOutcome } from "../../channels/channel.ts";
import type { Deployment } from "../../directory/deployment.ts";
import { log } from "../../log.ts";
import type { Context } from "../context.ts";
import { findRun, saveRun } from "../runs/store.ts";
import { keepForBounce } from "./bounces.ts";
import { callbackCourier } from "./callback-courier.ts";
import { chatCourier } from "./chat-courier.ts";
import type { Courier } from "./courier.ts";
import { hasMissingPart, recordFailure } from "./failures.ts";
import { deleteLetter, headOfLane, saveLetter, type Letter, type Queued } from "./letters.ts";
import { paperclipCourier } from "./paperclip-courier.ts";
import { afterTry, judge, type Verdict } from "./policy.ts";

const RENDER_TRIES = 3;

function courierFor(context: Context, { signer, channels }: Deployment, letter: Letter): Courier | undefined {
  const { to } = letter;
  if ("url" in to && to.paperclip) return paperclipCourier(context, signer, letter, to, to.paperclip);
  if ("url" in to) return callbackCourier(context, signer, letter, to);
  const channel = channels.get(to.channel);
  return channel && chatCourier(context, signer, channel, letter, to);
}

/** The progress message that this part takes the place of. */
function replacedBy(context: Context, letter: Letter): string | undefined {
  const replaces = letter.role === "progress" || (letter.slot === 0 && letter.done === 0);
  return replaces ? findRun(context, letter.author.id ?? "")?.progress.messageId : undefined;
}

/** Renders the letter if need be, into `queued.letter.parts`, and tries its first part. */
async function tryPart(context: Context, courier: Courier, queued: Queued): Promise<SendOutcome> {
  const { letter } = queued;
  if (letter.sending) return { kind: "unknown", reason: "The gateway restarted while this was being sent." };
  const key = `${letter.id}-${letter.done}`;
  try {
    const parts = letter.parts ?? (await courier.render(queued.markdown));
    if (parts.length === 0) return { kind: "sent" };
    // Parts that cannot be stored must not reach `queued`, or the failure could not be stored either.
    context.transact(() => {
      saveLetter(context, queued.row, { ...letter, parts, sending: true });
      if (courier.mayBounce) keepForBounce(context, key, { ...letter, parts });
    });
    letter.parts = parts;
  } catch (error) {
    return {
      kind: letter.tries < RENDER_TRIES ? "retry" : "failed",
      reason: `It could not be rendered: ${messageOf(error)}`,
    };
  }
  return courier
    .send(letter.parts[0], key, replacedBy(context, letter))
    .catch((error: unknown) => ({ kind: "unknown", reason: messageOf(error) }));
}

function noteOnRun(context: Context, letter: Letter, verdict: Verdict): void {
  const run = letter.role === "notice" ? undefined : findRun(context, letter.author.id ?? "");
  if (!run) return;
  if (letter.slot !== undefined) {
    const bounced = letter.state === "sent" && hasMissingPart(context, letter);
    run.deliveries[letter.slot] = bounced ? "failed" : letter.state;
    // It holds the answer now, so a replay must not write over it.
    if (letter.slot === 0) run.progress.messageId = undefined;
  } else if (verdict.state === "sent" && verdict.messageId) run.progress.messageId = verdict.messageId;
  else if (verdict.state !== "sent" || !run.progress.messageId) run.progress.off = true;
  saveRun(context, run);
}

function settlePart(context: Context, queued: Queued, verdict: Verdict): void {
  if ("reason" in verdict && queued.letter.role !== "progress") recordFailure(context, queued, verdict);
  const letter = afterTry(queued.letter, verdict);
  const hasMore = letter.role !== "progress" && Boolean(letter.parts?.length);
  if (verdict.state === "pending" || hasMore) return saveLetter(context, queued.row, letter);
  deleteLetter(context, queued.row);
  if (letter.patch) context.effects.record("tidy_session", letter.patch.session);
  noteOnRun(context, letter, verdict);
}

export async function deliverNext(context: Context, lane: string): Promise<number | undefined> {
  const deployment = await context.deployment();
  const queued = headOfLane(context, lane);
  if (!queued) return undefined;
  const { letter } = queued;
  if (letter.notBefore > context.now()) return letter.notBefore;
  if (letter.role === "progress" && (findRun(context, letter.author.id ?? "")?.phase ?? "ended") === "ended") {
    context.transact(() => deleteLetter(context, queued.row));
    return context.now();
  }
  const courier = courierFor(context, deployment, letter);
  const outcome: SendOutcome = courier
    ? await tryPart(context, courier, queued)
    : { kind: "failed", reason: "The channel is no longer in the config." };
  const verdict = judge(letter, outcome, courier?.idempotent ?? false, context.now());
  context.transact(() => settlePart(context, queued, verdict));
  if (verdict.state === "pending" && "reason" in outcome) {
    log("info", "delivery will be tried again", { run_id: letter.author.id, reason: outcome.reason });
  }
  return context.now();
}

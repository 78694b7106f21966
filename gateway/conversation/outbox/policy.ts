/** What becomes of a part after a try. */
import type { SendOutcome } from "../../channels/channel.ts";
import { backoffMs } from "../../durable/effects.ts";
import type { Letter } from "./letters.ts";

export type Verdict =
  | { state: "pending"; notBefore: number }
  | { state: "sent"; messageId?: string }
  | { state: "failed" | "unknown"; reason: string };

/**
 * A part that may have arrived is sent again only where that cannot double it. Elsewhere it is recorded as unknown,
 * and an operator decides.
 */
export function judge(
  letter: Pick<Letter, "tries" | "giveUpAt">,
  outcome: SendOutcome,
  repeatable: boolean,
  now: number,
): Verdict {
  if (outcome.kind === "sent") return { state: "sent", messageId: outcome.messageId };
  if (outcome.kind === "failed") return { state: "failed", reason: outcome.reason };
  const asked = (outcome.kind === "retry" && outcome.afterMs) || 0;
  // A wait of nothing, or less, would be a tight loop for as long as the letter is tried.
  const notBefore = now + (asked > 0 ? asked : backoffMs(letter.tries));
  if ((outcome.kind === "retry" || repeatable) && notBefore <= letter.giveUpAt) return { state: "pending", notBefore };
  return { state: outcome.kind === "retry" ? "failed" : "unknown", reason: outcome.reason };
}

export function afterTry(letter: Letter, verdict: Verdict): Letter {
  if (verdict.state === "pending")
    return { ...letter, sending: false, tries: letter.tries + 1, notBefore: verdict.notBefore };
  const state = letter.state === "failed" || verdict.state === "sent" ? letter.state : verdict.state;
  return { ...letter, sending: false, tries: 0, parts: letter.parts?.slice(1), done: letter.done + 1, state };
}

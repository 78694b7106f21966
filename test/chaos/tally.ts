/** Compares what was sent with what the agent, the chat and the gateway each saw. */
import type { Claim } from "./claims.ts";
import type { Cluster } from "./cluster.ts";
import { isEnding, isQuestion } from "./telegram.ts";

export const taskName = (chat: string, turn: number) => `chat${chat}_turn${turn}`;
export const turnOf = (text: string) => Number(/_turn(\d+)/.exec(text)?.[1]);

const isAnswer = (text: string) => text.startsWith("answer ");
const repeats = (tasks: string[]) => tasks.length - new Set(tasks).size;

function stepsBack(tasks: string[]) {
  const turns = tasks.map(turnOf);
  return turns.filter((turn, index) => index > 0 && turn < turns[index - 1]!).length;
}

export interface Chat {
  id: string;
  /** How many were acknowledged. */
  messages: number;
  claims: Pick<Claim, "state" | "text" | "error">[];
  /** What the platform shows, and the tasks that the agent itself said it had started. */
  replies: string[];
  started: string[];
  /** The requests for approval that the platform shows. */
  questions?: string[];
}

/** No fault of a storm is lasting, so a delivery that the gateway gave up counts as lost. */
export function tallyChat({ id, messages, claims, replies, started, questions = [] }: Chat) {
  const delivered = claims.filter(({ state }) => state === "sent" || state === "unknown");
  const sent = claims.filter(({ state }) => state === "sent");
  const [answers, notices] = [replies.filter(isAnswer), replies.filter((text) => !isAnswer(text))];
  const own = answers.filter((text) => text.startsWith(`answer chat${id}_`));
  const [shown, claimed] = [new Set(own), new Set(claims.map(({ text }) => text))];
  const unshown = sent.filter(({ error, text }) => !error && !shown.has(text)).length;
  const untold = Math.max(0, sent.filter(({ error }) => error).length - notices.length);
  const unclaimed = own.filter((answer) => !claimed.has(answer)).length;
  const surplusNotices = Math.max(0, notices.length - delivered.filter(({ error }) => error).length);
  return {
    answered: shown.size,
    toldOfFailure: notices.length,
    lost: Math.max(0, messages - delivered.length) + unshown + untold,
    doubleRuns: repeats(started),
    doubleReplies: repeats(own) + (answers.length - own.length) + unclaimed + surplusNotices + repeats(questions),
    outOfOrder: stepsBack(started) + stepsBack(own),
    unknownDeliveries: delivered.length - sent.length,
    answersNeverShown: delivered.filter(({ state, error, text }) => state === "unknown" && !error && !shown.has(text))
      .length,
  };
}

/** Whether a session's file holds the turns that succeeded and no others, once each and in order. */
export function isSessionWhole(id: string, claims: Chat["claims"], held: string[] | undefined) {
  const turns = claims.filter(({ error }) => !error).map(({ text }) => turnOf(text));
  return (
    held?.join() ===
    turns
      .sort((a, b) => a - b)
      .map((turn) => taskName(id, turn))
      .join()
  );
}

export function sumOf<Counts extends Record<string, number>>(all: Counts[]) {
  const names = Object.keys(all[0]);
  return Object.fromEntries(names.map((name) => [name, all.reduce((sum, one) => sum + one[name], 0)])) as Counts;
}

/** What a chat shows and its agent said, with the gateway's claims about it. */
export function observeChats({ telegram, witness }: Cluster, plans: Pick<Chat, "id" | "messages">[], claims: Claim[]) {
  const byChat = Map.groupBy(claims, ({ chat }) => chat);
  return plans.map(({ id, messages }): Chat => ({
    id,
    messages,
    claims: byChat.get(id) ?? [],
    // A run's notices, such as the branch that it pushed, stand before its answer.
    replies: telegram
      .in(id)
      .filter(isEnding)
      .map(({ text }) => /^answer .*/ms.exec(text)?.[0] ?? text),
    questions: telegram
      .in(id)
      .filter(isQuestion)
      .map(({ text }) => text),
    started: witness.startsIn(id).map(({ task }) => task),
  }));
}

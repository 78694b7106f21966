/** Compares what was sent with what the agent, the chat and the gateway each saw. */
import type { SignedReceipt } from "#protocol/receipt.ts";
import { hasEnded, type Run } from "#protocol/run.ts";
import type { Cluster } from "./cluster.ts";

export const taskName = (chat: string, turn: number) => `chat${chat}_turn${turn}`;

export async function allRuns({ gateway }: Cluster) {
  const runs: Run[] = [];
  for (let cursor: string | undefined; ;) {
    const page = await gateway.client.listRuns({ limit: 200, cursor });
    runs.push(...page.runs);
    if (!page.next_cursor) return runs;
    cursor = page.next_cursor;
  }
}

/** The gateway's word on a run that has ended. */
export interface Claim {
  to: string | undefined;
  state: string | undefined;
  text: string;
  error: string | undefined;
}

export async function claimsOf({ gateway }: Cluster, runs: Run[]) {
  const claims: Claim[] = [];
  for (const { id, text, error } of runs.filter(({ status }) => hasEnded(status))) {
    const { receipt } = await gateway.client.request<SignedReceipt>("GET", `/api/runs/${id}/receipt`);
    claims.push({ to: receipt.deliveries[0]?.to, state: receipt.deliveries[0]?.state, text, error: error?.code });
  }
  return claims;
}

const isAnswer = (text: string) => text.startsWith("answer ");
const repeats = (tasks: string[]) => tasks.length - new Set(tasks).size;

function stepsBack(tasks: string[]) {
  const turns = tasks.map((task) => Number(/_turn(\d+)$/.exec(task)?.[1]));
  return turns.filter((turn, index) => index > 0 && turn < turns[index - 1]!).length;
}

export interface Chat {
  id: string;
  /** How many were acknowledged. */
  messages: number;
  claims: Claim[];
  /** What the platform shows, and the tasks that the agent itself said it had started. */
  replies: string[];
  started: string[];
}

/** No fault of a storm is lasting, so a delivery that the gateway gave up counts as lost. */
export function tallyChat({ id, messages, claims, replies, started }: Chat) {
  const delivered = claims.filter(({ state }) => state === "sent" || state === "unknown");
  const sent = claims.filter(({ state }) => state === "sent");
  const [answers, notices] = [replies.filter(isAnswer), replies.filter((text) => !isAnswer(text))];
  const own = answers.filter((text) => text.startsWith(`answer chat${id}_`));
  const unshown = sent.filter(({ error, text }) => !error && !own.includes(text)).length;
  const untold = Math.max(0, sent.filter(({ error }) => error).length - notices.length);
  const unclaimed = own.filter((answer) => !claims.some(({ text }) => text === answer)).length;
  const surplusNotices = Math.max(0, notices.length - delivered.filter(({ error }) => error).length);
  return {
    answered: new Set(own).size,
    toldOfFailure: notices.length,
    lost: Math.max(0, messages - delivered.length) + unshown + untold,
    doubleRuns: repeats(started),
    doubleReplies: repeats(own) + (answers.length - own.length) + unclaimed + surplusNotices,
    outOfOrder: stepsBack(started) + stepsBack(own),
    unknownDeliveries: delivered.length - sent.length,
  };
}

/** `sent` has the number of acknowledged messages in each chat. */
export function tally(cluster: Cluster, sent: Map<string, number>, claims: Claim[]) {
  const chats = [...sent].map(([id, messages]) =>
    tallyChat({
      id,
      messages,
      claims: claims.filter(({ to }) => to === `telegram:${id}`),
      replies: cluster.telegram
        .in(id)
        .map(({ text }) => text)
        .filter((text) => !text.startsWith("No runner is online")),
      started: cluster.started().filter((task) => task.startsWith(`chat${id}_`)),
    }),
  );
  return chats.reduce((sums, chat) => {
    for (const name of Object.keys(sums)) sums[name] += chat[name];
    return sums;
  });
}

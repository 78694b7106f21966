/** Compares what was sent with what the agent, the chat and the gateway each saw. */
import type { Receipt, SignedReceipt } from "#protocol/receipt.ts";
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

export async function receiptsOf({ gateway }: Cluster, runs: Run[]) {
  const receipts: Receipt[] = [];
  for (const { id } of runs.filter(({ status }) => hasEnded(status))) {
    receipts.push((await gateway.client.request<SignedReceipt>("GET", `/api/runs/${id}/receipt`)).receipt);
  }
  return receipts;
}

const repeats = (tasks: string[]) => tasks.length - new Set(tasks).size;

function stepsBack(tasks: string[]) {
  const turns = tasks.map((task) => Number(/_turn(\d+)$/.exec(task)?.[1]));
  return turns.filter((turn, index) => index > 0 && turn < turns[index - 1]!).length;
}

/** `sent` has the number of acknowledged messages in each chat. */
export function tally(cluster: Cluster, sent: Map<string, number>, receipts: Receipt[]) {
  const counts = { lost: 0, doubleRuns: 0, doubleReplies: 0, outOfOrder: 0, unknownDeliveries: 0 };
  for (const [chat, messages] of sent) {
    const states = receipts
      .flatMap(({ deliveries }) => deliveries)
      .filter(({ to }) => to === `telegram:${chat}`)
      .map(({ state }) => state);
    const inState = (wanted: string) => states.filter((state) => state === wanted).length;
    const replies = cluster.telegram
      .in(chat)
      .map(({ text }) => text)
      .filter((text) => !text.startsWith("No runner is online"));
    const answered = replies.filter((text) => text.startsWith("answer "));
    const started = cluster.started().filter((task) => task.startsWith(`chat${chat}_`));
    const settled = states.length - inState("pending");
    counts.lost += Math.max(0, messages - settled) + Math.max(0, inState("sent") - replies.length);
    counts.doubleRuns += repeats(started);
    counts.doubleReplies += Math.max(repeats(answered), replies.length - messages);
    counts.outOfOrder += stepsBack(started) + stepsBack(answered);
    counts.unknownDeliveries += inState("unknown");
  }
  return counts;
}

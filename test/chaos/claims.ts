/** The gateway's word on a storm's runs, from its list of runs, their receipts and their transcripts. */
import { hasEnded, type Run } from "#protocol/run.ts";
import type { Cluster } from "./cluster.ts";
import { inTurns, waitOut } from "./pace.ts";

async function allRuns({ gateway }: Cluster) {
  const runs: Run[] = [];
  for (let cursor: string | undefined; ;) {
    const page = await gateway.client.listRuns({ limit: 200, cursor });
    runs.push(...page.runs);
    if (!page.next_cursor) return runs;
    cursor = page.next_cursor;
  }
}

async function streamedText({ gateway }: Cluster, id: string) {
  let text = "";
  for await (const event of gateway.client.events(id)) if (event.type === "text") text += event.text;
  return text;
}

async function claimOf(cluster: Cluster, { id, agent, text, error }: Run) {
  const { receipt } = await cluster.gateway.client.getReceipt(id);
  return {
    chat: receipt.deliveries[0]?.to.replace("telegram:", ""),
    state: receipt.deliveries[0]?.state as string | undefined,
    agent,
    text,
    error: error?.code as string | undefined,
    reason: error?.message,
    runner: receipt.runner,
    startedAt: receipt.started_at ? Date.parse(receipt.started_at) : Infinity,
    endedAt: Date.parse(receipt.ended_at!),
    approved: receipt.approvals.filter(({ state }) => state === "allowed").length,
    /** The pieces of text in its transcript do not add up to its reply. */
    isGarbled: agent === "streaming" && !error && (await streamedText(cluster, id)) !== text,
  };
}

export type Claim = Awaited<ReturnType<typeof claimOf>>;

/** Waits for `total` runs to end and be delivered, for as long as more do. A settled receipt is read only once. */
export async function settledClaims(cluster: Cluster, total: number) {
  const claims = new Map<string, Claim>();
  const isSettled = ({ id }: Run) => (claims.get(id)?.state ?? "pending") !== "pending";
  await waitOut(async () => {
    const runs = await allRuns(cluster);
    const unread = runs.filter((run) => hasEnded(run.status) && !isSettled(run));
    await inTurns(unread, 8, async (run) => claims.set(run.id, await claimOf(cluster, run)));
    return Math.max(total, runs.length) - runs.filter(isSettled).length;
  }, 1000);
  return [...claims.values()];
}

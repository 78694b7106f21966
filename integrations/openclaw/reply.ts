import { setTimeout as sleep } from "node:timers/promises";

/** About four minutes in all, which outlasts a gateway's restart. The gateway drops a reply that it already has. */
const WAITS_MS = [0, 500, 1000, 2000, 4000, 8000, 15_000, 30_000, 60_000, 120_000];

/** Gives the status of the last answer, or 0 if the gateway never answered. */
export async function postReply(url: string, token: string, reply: object): Promise<number> {
  const body = JSON.stringify(reply);
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  let status = 0;
  for (const wait of WAITS_MS) {
    await sleep(wait);
    const signal = AbortSignal.timeout(120_000);
    const response = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal }).catch(() => {});
    await response?.body?.cancel();
    status = response?.status ?? 0;
    if (status !== 0 && status !== 429 && status < 500) break;
  }
  return status;
}

/** Telegram messages stored and acknowledged a second, with no runner to take them. */
import assert from "node:assert/strict";
import { catConfig } from "../cat.ts";
import { CONNECTIONS, underLoad } from "../load.ts";
import { inTurn, longRounds, type Side } from "../measure.ts";
import { withBareWorker } from "../peers/bare-worker.ts";
import type { Bench, Row, WithBench } from "../row.ts";
import { update, WEBHOOK_HEADERS, WEBHOOK_PATH, withTelegram } from "../telegram.ts";

/** A full queue would refuse a message, which is less work than storing it. */
const CONFIG = `limits = { queued_turns = 1000000 }\n${catConfig(0)}`;

export function updatesTo(url: string, label: string, chats: number, firstChat = 1): Side {
  const body = (count: number): object => update(count, firstChat + (count % chats), `message ${count}`);
  return underLoad(label, { url, headers: WEBHOOK_HEADERS, body });
}

export function withIdleGateway<Value>(withBench: WithBench, use: (bench: Bench) => Promise<Value>): Promise<Value> {
  return withTelegram(CONFIG, (setup) =>
    withBench({ ...setup, command: "gateway" }, async (bench) => {
      const value = await use(bench);
      assert.equal((await bench.client.listRuns({ limit: 1 })).runs[0]?.status, "queued");
      return value;
    }),
  );
}

export const webhooks: Row = {
  name: "webhooks",
  run: (withBench) =>
    withBareWorker((bareUrl) =>
      withIdleGateway(withBench, async (bench) => {
        const ours = updatesTo(bench.url + WEBHOOK_PATH, `webhooks of ${CONNECTIONS} chats`, CONNECTIONS);
        const peer = updatesTo(bareUrl, "a bare Worker that inserts one row", CONNECTIONS);
        return [{ ...(await inTurn(longRounds(bench), "a second", ours, peer)), target: { atLeast: 0.5 } }];
      }),
    ),
};

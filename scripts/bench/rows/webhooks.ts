/** Telegram messages stored and acknowledged a second, with no runner to take them. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startService } from "#test/support/http-service.ts";
import { catConfig } from "../cat.ts";
import { CONNECTIONS, type Load, type Timing, underLoad } from "../load.ts";
import { inTurn, longRounds, type Side } from "../measure.ts";
import { withBareWorker } from "../peers/bare-worker.ts";
import { storedRuns, type StoredRuns, withFloorWorker } from "../peers/floors.ts";
import type { Bench, Result, Row, WithBench } from "../row.ts";
import { update, WEBHOOK_HEADERS, WEBHOOK_PATH, withTelegram } from "../telegram.ts";

/** A full queue would refuse a message, which is less work than storing it. */
const CONFIG = `limits = { queued_turns = 1000000 }\n${catConfig(0)}`;

/** The ledger hears of waiting turns every 5 s, so exactly one such batch for each chat falls within the timing. */
const WITH_THE_LEDGER: Timing = { leadInMs: 5000, timedMs: 5000, restMs: 6000 };

/** Update ids count within a chat, so loads that share a gateway each need chats of their own. */
function updatesTo(url: string, chatOf: (count: number) => number): Load {
  return { url, headers: WEBHOOK_HEADERS, body: (count) => update(count, chatOf(count), `message ${count}`) };
}

/** Each number of chats has its own range of ids. */
function chatAmong(chats: number, count: number): number {
  return 10 * chats + (count % chats);
}

function inChats(url: string, chats: number): Load {
  return updatesTo(url, (count) => chatAmong(chats, count));
}

/** All but a chat's first message wait behind that one. */
export function webhooksOf({ url }: Bench, chats: number): Side {
  return underLoad(`webhooks of ${chats} chats`, inChats(url + WEBHOOK_PATH, chats), WITH_THE_LEDGER);
}

/** The same load as `webhooksOf`, on the floor Worker. */
export function floorOf(floorUrl: string, chats: number): Side {
  const load = inChats(`${floorUrl}chat`, chats);
  return underLoad("the floor: a run's main rows, with no work on them", load, WITH_THE_LEDGER);
}

/** A gateway with no runner, and a floor Worker that stores the same rows. */
export function withIdleGateway<Value>(
  withBench: WithBench,
  use: (bench: Bench, floorUrl: string) => Promise<Value>,
): Promise<Value> {
  return withTelegram(CONFIG, (setup) =>
    withBench({ ...setup, command: "gateway" }, async (bench) => {
      const value = await withFloorWorker((floorUrl) => use(bench, floorUrl), await sample(bench));
      const { runs } = await bench.client.listRuns({ limit: CONNECTIONS });
      assert.equal(runs.filter(({ status }) => status === "queued").length, CONNECTIONS);
      return value;
    }),
  );
}

/** As when Telegram sends an update again. Each chat stores the first, and knows the rest by their key. */
function repeatsTo({ url }: Bench): Side {
  const body = (count: number): object => update(0, chatAmong(CONNECTIONS, count), "the same message");
  const load = { url: url + WEBHOOK_PATH, headers: WEBHOOK_HEADERS, body };
  return underLoad("repeats, which are verified and routed but not stored", load);
}

async function inSameChats(bench: Bench, bareUrl: string, floorUrl: string): Promise<Result> {
  const sameChats = updatesTo(bareUrl, (count) => count % CONNECTIONS);
  const bare = underLoad("a bare Worker that inserts one row", sameChats);
  const floor = floorOf(floorUrl, CONNECTIONS);
  // Both the floor and a repeat include the hop, so the time of the two together is 1/floor + 1/repeats - 1/hop.
  const hop = underLoad("a bare hop to the chat's object", inChats(`${floorUrl}hop`, CONNECTIONS));
  const ours = webhooksOf(bench, CONNECTIONS);
  const result = await inTurn(longRounds(bench), "a second", ours, bare, floor, repeatsTo(bench), hop);
  return { ...result, target: { atLeast: 0.7 } };
}

/** Each makes a database, is queued in the pool, and is answered with a notice that no runner is online. */
async function inNewChats(bench: Bench, bareUrl: string, floorUrl: string): Promise<Result> {
  const botApi = await startService();
  botApi.handle = ({ response }) => response.end("{}");
  const newChats = (url: string): Load => updatesTo(url, (count) => -count);
  const timing = { leadInMs: 2000, timedMs: 3000, restMs: 4000 };
  const ours = underLoad("webhooks, each of a new chat", newChats(bench.url + WEBHOOK_PATH), timing);
  const peer = underLoad("a bare Worker, each in a new object", newChats(bareUrl));
  const floor = underLoad(
    "the floor: its main rows and commits, with no work on them",
    newChats(`${floorUrl}newChat?to=${botApi.url}`),
    timing,
  );
  const rounds = { ...longRounds(bench), untimed: 0 };
  const result = await inTurn(rounds, "a second", ours, peer, floor).finally(() => botApi.stop());
  return { ...result, target: { atLeast: 0.5 } };
}

/** Sends one message, to see how it is stored. */
async function sample({ url, client, stateDir }: Bench): Promise<StoredRuns> {
  const body = JSON.stringify(update(1, 1, "message 1"));
  assert.ok((await fetch(url + WEBHOOK_PATH, { method: "POST", headers: WEBHOOK_HEADERS, body })).ok);
  for (let tries = 0; (await client.listRuns()).runs.length === 0; tries++) {
    assert.ok(tries < 100, "the message was not listed");
    await sleep(100);
  }
  return storedRuns(stateDir);
}

export const webhooks: Row = {
  name: "webhooks",
  run: (withBench) =>
    withBareWorker((bareUrl) =>
      withIdleGateway(withBench, async (bench, floorUrl) => [
        await inSameChats(bench, bareUrl, floorUrl),
        await inNewChats(bench, bareUrl, floorUrl),
      ]),
    ),
};

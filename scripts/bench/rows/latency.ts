/** The time to one answer from `cat`, beside `docker run --rm` of `cat`. */
import assert from "node:assert/strict";
import { catConfig, catInDocker, catThroughApi, PEER_LABEL, PLAINER_PEER_LABEL } from "../cat.ts";
import { inTurn, paced, settled, shortRounds, type Side } from "../measure.ts";
import { millisecondsForBareRun, withFloorWorker } from "../peers/floors.ts";
import type { Bench, Result, Row } from "../row.ts";
import { update, WEBHOOK_HEADERS, WEBHOOK_PATH, withTelegram } from "../telegram.ts";

function besideDocker(
  bench: Bench,
  warm: number,
  label: string,
  ask: (round: number) => Promise<void>,
  ...others: Side[]
): Promise<Result> {
  const peer = paced(bench, warm, PEER_LABEL, (round) => catInDocker(`message ${round}`));
  return inTurn(shortRounds(bench), "ms", paced(bench, warm, label, ask), peer, ...others);
}

export function apiRunBesideDocker(bench: Bench, warm: number, ...others: Side[]): Promise<Result> {
  const label = "POST /api/runs to the finished run of cat";
  return besideDocker(bench, warm, label, (round) => catThroughApi(bench, `message ${round}`), ...others);
}

function plainerPeer(bench: Bench, warm: number): Side {
  return paced(bench, warm, PLAINER_PEER_LABEL, (round) => catInDocker(`message ${round}`, { scratch: false }));
}

async function measureWarm(bench: Bench, floorUrl: string): Promise<Result[]> {
  const floor: Side = {
    label: "the floor: the same hops and commits, empty",
    measure: (round) => settled(bench, 1).then(() => millisecondsForBareRun(floorUrl, `message ${round}`)),
  };
  const result = await apiRunBesideDocker(bench, 1, plainerPeer(bench, 1), floor);
  return [{ ...result, target: { atMost: 0.08 }, tailTarget: { atMost: 0.25 } }];
}

export const warmRun: Row = {
  name: "warm-run",
  run: (withBench) => withFloorWorker((url) => withBench({ config: catConfig(1) }, (bench) => measureWarm(bench, url))),
};

export const coldRun: Row = {
  name: "cold-run",
  run: (withBench) =>
    withBench({ config: catConfig(0) }, async (bench) => [
      { ...(await apiRunBesideDocker(bench, 0, plainerPeer(bench, 0))), target: { atMost: 1.05 } },
    ]),
};

export const telegramReply: Row = {
  name: "telegram",
  run: (withBench) =>
    withTelegram(catConfig(1), (setup, nextReply) =>
      withBench(setup, async (bench) => {
        const ask = async (round: number): Promise<void> => {
          const [text, reply] = [`message ${round}`, nextReply()];
          const body = JSON.stringify(update(round + 1, 1, text));
          assert.ok((await fetch(bench.url + WEBHOOK_PATH, { method: "POST", headers: WEBHOOK_HEADERS, body })).ok);
          assert.ok((await reply).includes(text));
        };
        const result = await besideDocker(bench, 1, "Telegram webhook to the reply of cat", ask);
        return [{ ...result, target: { atMost: 0.15 } }];
      }),
    ),
};

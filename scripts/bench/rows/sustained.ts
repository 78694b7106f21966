/** Runs a second with four at once. None is warm at the start, so every container is paid for within the timing. */
import { catConfig, catInDocker, catThroughApi, PEER_LABEL } from "../cat.ts";
import { millisecondsFor, settled } from "../measure.ts";
import type { Bench, Result, Row } from "../row.ts";

const AT_ONCE = 4;
const RUNS_EACH = 5;
const ROUNDS = 3;

async function perSecond(run: (message: string) => Promise<void>): Promise<number> {
  const inTurn = async (): Promise<void> => {
    for (let done = 0; done < RUNS_EACH; done++) await run(`message ${done}`);
  };
  const ms = await millisecondsFor(() => Promise.all(Array.from({ length: AT_ONCE }, inTurn)));
  return (AT_ONCE * RUNS_EACH * 1000) / ms;
}

async function measure(bench: Bench): Promise<Result[]> {
  const ours: number[] = [];
  const peer: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    ours.push(await perSecond((message) => catThroughApi(bench, message)));
    await settled(bench, 0);
    peer.push(await perSecond(catInDocker));
  }
  return [
    {
      ours: { label: "POST /api/runs of cat, four at once", unit: "runs/s", values: ours },
      peer: { label: PEER_LABEL, unit: "runs/s", values: peer },
    },
  ];
}

export const sustained: Row = { name: "sustained", run: (withBench) => withBench({ config: catConfig(0) }, measure) };

/** Runs a second with four at once. None is warm at the start, and a round lasts until its last container is gone. */
import { catConfig, catInDocker, catThroughApi, PEER_LABEL } from "../cat.ts";
import { inTurn, longRounds, millisecondsFor, settled, type Side } from "../measure.ts";
import type { Bench, Result, Row } from "../row.ts";

const AT_ONCE = 4;
const RUNS_EACH = 10;

function perSecond(label: string, run: (message: string) => Promise<void>, finish?: () => Promise<void>): Side {
  const oneAfterAnother = async (): Promise<void> => {
    for (let done = 0; done < RUNS_EACH; done++) await run(`message ${done}`);
  };
  const round = (): Promise<unknown> => Promise.all(Array.from({ length: AT_ONCE }, oneAfterAnother)).then(finish);
  return { label, measure: async () => (AT_ONCE * RUNS_EACH * 1000) / (await millisecondsFor(round)) };
}

async function measure(bench: Bench): Promise<Result[]> {
  const ours = perSecond(
    "POST /api/runs of cat, four at once",
    (message) => catThroughApi(bench, message),
    () => settled(bench, 0),
  );
  const result = await inTurn(longRounds(bench), "runs/s", ours, perSecond(PEER_LABEL, catInDocker));
  return [{ ...result, target: { atLeast: 1 } }];
}

export const sustained: Row = { name: "sustained", run: (withBench) => withBench({ config: catConfig(0) }, measure) };

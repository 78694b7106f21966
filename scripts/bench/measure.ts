import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Bench, Figure } from "./row.ts";

const SETTLE_WITHIN_MS = 60_000;

export const MIB = 1024 * 1024;

export async function millisecondsFor(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The milliseconds of CPU that a process has used, without its children's. Linux counts them in ticks of 10 ms. */
export function processorTime(pid: number): number {
  const afterName = readFileSync(`/proc/${pid}/stat`, "utf8").replace(/^.*\) /, "");
  const [user, system] = afterName.split(" ").slice(11, 13);
  return 10 * (Number(user) + Number(system));
}

export function percentile(values: number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.max(0, Math.ceil(share * sorted.length) - 1)] ?? NaN;
}

export interface Side {
  label: string;
  measure(round: number): Promise<number>;
}

export interface Rounds {
  timed: number;
  /** These come first, and let code be compiled and caches filled. */
  untimed: number;
}

export const shortRounds = ({ samples }: Bench): Rounds => ({ timed: samples, untimed: 3 });
export const longRounds = ({ samples }: Bench): Rounds => ({ timed: Math.ceil(samples / 5), untimed: 1 });

/** Measures the sides alternately, so that whatever else the machine does falls on all of them. */
export async function inTurn(
  { timed, untimed }: Rounds,
  unit: string,
  ...sides: [ours: Side, peer: Side, ...others: Side[]]
): Promise<{ ours: Figure; peer: Figure; others: Figure[] }> {
  const figures = sides.map(({ label }): Figure => ({ label, unit, values: [] }));
  for (let round = 0; round < untimed + timed; round++) {
    for (const [index, side] of sides.entries()) {
      const value = await side.measure(round);
      if (round >= untimed) figures[index]?.values.push(value);
    }
  }
  const [ours, peer, ...others] = figures as [Figure, Figure, ...Figure[]];
  return { ours, peer, others };
}

/**
 * Waits until the runner is idle with `warm` containers, and `live` more that sessions keep, so that neither side is
 * timed beside the other's clean-up.
 */
export async function settled({ client, countContainers }: Bench, warm: number, live = 0): Promise<void> {
  const deadline = Date.now() + SETTLE_WITHIN_MS;
  while (Date.now() < deadline) {
    await sleep(100);
    const [runner] = await client.listRunners();
    if (runner?.active === 0 && runner.warm >= warm && (await countContainers(runner.id)) <= runner.warm + live) return;
  }
  throw new Error(`The runner did not get ${warm} containers warm.`);
}

/** The time that `work` takes once the runner has settled. */
export function paced(bench: Bench, warm: number, label: string, work: (round: number) => Promise<unknown>): Side {
  const measure = async (round: number): Promise<number> => {
    await settled(bench, warm);
    return millisecondsFor(() => work(round));
  };
  return { label, measure };
}

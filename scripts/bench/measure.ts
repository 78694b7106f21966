import { setTimeout as sleep } from "node:timers/promises";
import { containersOf } from "#test/support/runner.ts";
import type { Bench } from "./row.ts";

const SETTLE_WITHIN_MS = 60_000;

export async function millisecondsFor(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export function percentile(values: number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.max(0, Math.ceil(share * sorted.length) - 1)] ?? NaN;
}

/** Waits until the runner is idle with `warm` containers, so that neither side is timed beside the other's clean-up. */
export async function settled({ client }: Bench, warm: number): Promise<void> {
  const deadline = Date.now() + SETTLE_WITHIN_MS;
  while (Date.now() < deadline) {
    await sleep(100);
    const [runner] = await client.listRunners();
    if (runner?.active === 0 && runner.warm >= warm && containersOf(runner.id).length === runner.warm) return;
  }
  throw new Error(`The runner did not get ${warm} containers warm.`);
}

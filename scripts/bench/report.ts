import { columns, print } from "#cli/terminal/output.ts";
import { percentile } from "./measure.ts";
import type { Bound, Figure, Result } from "./row.ts";

function cells({ label, unit, values }: Figure): string[] {
  const at = (share: number): string => `${percentile(values, share).toFixed(1)} ${unit}`;
  return [label, `median ${at(0.5)}`, `p95 ${at(0.95)}`, `n=${values.length}`];
}

function judge(name: string, value: number, bound: Bound | undefined): boolean {
  const line = `  ${name}: ${value.toFixed(3)}`;
  const met = !bound || ("atMost" in bound ? value <= bound.atMost : value >= bound.atLeast);
  const wanted = bound && ("atMost" in bound ? `at most ${bound.atMost}` : `at least ${bound.atLeast}`);
  print(wanted ? `${line} (target ${wanted}: ${met ? "met" : "MISSED"})` : line);
  return met;
}

/** Prints a result, and says whether it met its targets. */
export function report({ ours, peer, target, tailTarget }: Result): boolean {
  print(columns(peer ? [cells(ours), cells(peer)] : [cells(ours)], "  "));
  if (!peer) return !target || judge("median", percentile(ours.values, 0.5), target);
  const ratioAt = (share: number): number => percentile(ours.values, share) / percentile(peer.values, share);
  const met = judge("ratio of the medians", ratioAt(0.5), target);
  return (!tailTarget || judge("ratio of the 95th percentiles", ratioAt(0.95), tailTarget)) && met;
}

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
export function report({ ours, peer, others = [], target, tailTarget }: Result): boolean {
  print(columns([ours, ...(peer ? [peer] : []), ...others].map(cells), "  "));
  if (!peer) return !target || judge("median", percentile(ours.values, 0.5), target);
  const ratioAt = (share: number, { values } = peer): number =>
    percentile(ours.values, share) / percentile(values, share);
  const met = judge("ratio of the medians", ratioAt(0.5), target);
  const tailMet = !tailTarget || judge("ratio of the 95th percentiles", ratioAt(0.95), tailTarget);
  for (const other of others) judge(`beside ${other.label}`, ratioAt(0.5, other), undefined);
  return met && tailMet;
}

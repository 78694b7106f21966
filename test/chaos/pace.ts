/** What decides when things happen in a storm. */
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

export const GIVE_UP_AFTER_MS = 120_000;

/** Gives whole numbers below its argument. */
export function dice(seed: string) {
  let throws = 0;
  return (sides: number) => createHash("sha256").update(`${seed} ${throws++}`).digest().readUInt32BE() % sides;
}

export type Dice = ReturnType<typeof dice>;

/** Ends once `measure` gives 0 or less, or has stopped falling. */
export async function waitOut(measure: () => number | Promise<number>, everyMs = 50) {
  for (let least = Infinity, since = Date.now(); Date.now() - since < GIVE_UP_AFTER_MS; await sleep(everyMs)) {
    const left = await measure();
    if (left <= 0) return;
    if (left < least) [least, since] = [left, Date.now()];
  }
}

/** Works on the items in order, on `atOnce` at a time. */
export async function inTurns<Item>(items: Item[], atOnce: number, work: (item: Item) => Promise<unknown>) {
  const queue = items.values();
  await Promise.all(
    Array.from({ length: atOnce }, async () => {
      for (const item of queue) await work(item);
    }),
  );
}

/** Each fault lets a share of the messages through, so that on any machine the last fault still has runs to meet. */
export interface Quota {
  sent: number;
  allowed: number;
}

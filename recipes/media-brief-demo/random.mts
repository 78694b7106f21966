import { createHash } from "node:crypto";

export interface Random {
  between(low: number, high: number): number;
  pick<Options extends readonly [unknown, ...unknown[]]>(choices: Options): Options[number];
}

/** The same seed always gives the same sequence. */
export function seededRandom(seed: string): Random {
  let state = createHash("sha256").update(seed).digest().readInt32BE();
  const between = (low: number, high: number): number => low + (high - low) * scramble(state++, 0);
  return { between, pick: (choices) => choices[Math.floor(between(0, choices.length))] ?? choices[0] };
}

/** Maps a pair of integers to a number in [0, 1) that looks unrelated to its neighbours'. */
export function scramble(x: number, y: number): number {
  let bits = Math.imul(x, 0x27d4eb2d) ^ Math.imul(y, 0x165667b1);
  bits = Math.imul(bits ^ (bits >>> 15), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
}

export const mix = (from: number, to: number, share: number): number => from + (to - from) * share;

export const clamp = (value: number): number => (value < 0 ? 0 : value > 1 ? 1 : value);

/** Rises gently from 0 to 1 as `value` goes from `from` to `to`. */
export function ease(from: number, to: number, value: number): number {
  const share = clamp((value - from) / (to - from));
  return share * share * (3 - 2 * share);
}

/** Smooth noise in [0, 1) with features about one unit across. */
export function noise(x: number, y: number): number {
  const left = Math.floor(x);
  const top = Math.floor(y);
  const across = ease(0, 1, x - left);
  return mix(
    mix(scramble(left, top), scramble(left + 1, top), across),
    mix(scramble(left, top + 1), scramble(left + 1, top + 1), across),
    ease(0, 1, y - top),
  );
}

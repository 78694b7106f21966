/** Requests a second over a fixed number of connections, each sending its next as soon as it has an answer. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "undici";
import type { Side } from "./measure.ts";

export const CONNECTIONS = 32;

export interface Timing {
  /** Under load but untimed. It lets work that is put off until after an answer reach its steady rate. */
  leadInMs: number;
  timedMs: number;
  /** Lets that work end before the other side's turn. */
  restMs: number;
}

const USUAL_TIMING: Timing = { leadInMs: 1000, timedMs: 3000, restMs: 1500 };

export interface Load {
  url: string;
  headers: Record<string, string>;
  body(count: number): object;
  /** What every answer must hold. */
  expected?: string;
}

export function underLoad(label: string, load: Load, { leadInMs, timedMs, restMs }: Timing = USUAL_TIMING): Side {
  const { origin, pathname, search } = new URL(load.url);
  const path = pathname + search;
  const headers = { "content-type": "application/json", ...load.headers };
  let sent = 0;
  const answeredBetween = async (from: number, until: number): Promise<number> => {
    const connection = new Client(origin);
    let answered = 0;
    while (performance.now() < until) {
      const body = JSON.stringify(load.body(++sent));
      const response = await connection.request({ method: "POST", path, headers, body });
      const text = await response.body.text();
      assert.ok(response.statusCode === 200 && text.includes(load.expected ?? ""), text);
      if (performance.now() >= from && performance.now() < until) answered++;
    }
    await connection.close();
    return answered;
  };
  const measure = async (): Promise<number> => {
    const from = performance.now() + leadInMs;
    const counts = await Promise.all(Array.from({ length: CONNECTIONS }, () => answeredBetween(from, from + timedMs)));
    await sleep(restMs);
    return (1000 * counts.reduce((sum, count) => sum + count)) / timedMs;
  };
  return { label, measure };
}

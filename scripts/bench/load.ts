/** Requests a second over a fixed number of connections, each sending its next as soon as it has an answer. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "undici";
import { millisecondsFor, type Side } from "./measure.ts";

export const CONNECTIONS = 32;

/** Long enough that work which is put off until after an answer falls within the round. */
const ROUND_MS = 4000;
const REST_MS = 2000;

export interface Load {
  url: string;
  headers: Record<string, string>;
  body(count: number): object;
  /** What every answer must hold. */
  expected?: string;
}

export function underLoad(label: string, load: Load): Side {
  const { origin, pathname: path } = new URL(load.url);
  const headers = { "content-type": "application/json", ...load.headers };
  let count = 0;
  const sendUntil = async (end: number): Promise<void> => {
    const connection = new Client(origin);
    while (performance.now() < end) {
      const body = JSON.stringify(load.body(++count));
      const response = await connection.request({ method: "POST", path, headers, body });
      const text = await response.body.text();
      assert.ok(response.statusCode === 200 && text.includes(load.expected ?? ""), text);
    }
    await connection.close();
  };
  const measure = async (): Promise<number> => {
    await sleep(REST_MS);
    const [before, end] = [count, performance.now() + ROUND_MS];
    const ms = await millisecondsFor(() => Promise.all(Array.from({ length: CONNECTIONS }, () => sendUntil(end))));
    return ((count - before) * 1000) / ms;
  };
  return { label, measure };
}

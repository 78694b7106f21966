import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { EXTRA_FOR_MS, WarmPool } from "#runner/agents/warm-pool.ts";

const START_MS = 500;

beforeEach(() => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
});

async function poolOf(least: number, most?: number) {
  const alive = new Set();
  const start = async () => {
    const item = { ended: new AbortController().signal, remove: async () => void alive.delete(item) };
    alive.add(item);
    await new Promise((resolve) => setTimeout(resolve, START_MS));
    return item;
  };
  const pool = new WarmPool({ start, onChange() {}, onFailure() {} });
  await Promise.all([pool.keep(least, most), vi.advanceTimersByTimeAsync(START_MS)]);
  async function burst(runs: number) {
    const taken = Array.from({ length: runs }, () => pool.take());
    await vi.advanceTimersByTimeAsync(4 * START_MS);
    const items = await Promise.all(taken);
    expect(new Set(items).size).toBe(runs);
    for (const item of items) await item.remove();
  }
  return { pool, alive, burst };
}

test.each([
  { least: 1, most: undefined, runs: 3, kept: 1 },
  { least: 1, most: 8, runs: 1, kept: 1 },
  { least: 1, most: 8, runs: 3, kept: 3 },
  { least: 0, most: 2, runs: 5, kept: 2 },
  { least: 3, most: 2, runs: 5, kept: 3 },
])("with $least to $most warm, $runs runs at once leave $kept for a while", async ({ least, most, runs, kept }) => {
  const { pool, alive, burst } = await poolOf(least, most);
  await burst(runs);
  expect([pool.size, alive.size]).toEqual([kept, kept]);
  await vi.advanceTimersByTimeAsync(EXTRA_FOR_MS);
  expect([pool.size, alive.size]).toEqual([least, least]);
});

test("one that is still starting when demand has passed is not kept", async () => {
  const { pool, alive, burst } = await poolOf(0, 1);
  await burst(1);
  await vi.advanceTimersByTimeAsync(EXTRA_FOR_MS - 5 * START_MS);
  await (await pool.take()).remove();
  await vi.advanceTimersByTimeAsync(4 * START_MS);
  expect([pool.size, alive.size]).toEqual([0, 0]);
});

test("an emptied pool leaves nothing alive and no timer set", async () => {
  const { pool, alive, burst } = await poolOf(1, 4);
  await burst(4);
  await pool.empty();
  expect([alive.size, vi.getTimerCount()]).toEqual([0, 0]);
});

test("a job may put off the start of the next one, which then still comes", async () => {
  const { pool, alive } = await poolOf(1);
  await pool.take();
  pool.putOffRefill();
  await vi.advanceTimersByTimeAsync(900);
  expect(alive.size).toBe(1);
  await vi.advanceTimersByTimeAsync(100 + START_MS);
  expect([alive.size, pool.size]).toEqual([2, 1]);
});

import { expect, test } from "vitest";
import { recordingShardKey, shardKey, SHARDS_PER_IDENTITY } from "#gateway/conversation/ids.ts";
import "../simulation/network.ts";

test("a key leads to the object that it always has", async () => {
  expect(await shardKey("ada", "order-1", 16_000)).toBe("5a94639663a6233e2a4b7676ecac4973");
});

test.each([16, 300, 1600, 16_000])(
  "requests with no key fill the shards evenly, under a limit of %i",
  async (limit) => {
    const keys = [];
    for (let n = 0; n < limit; n++) keys.push(await shardKey(`person ${limit}`, undefined, limit));
    const counts = [...Map.groupBy(keys, (key) => key).values()].map(({ length }) => length);
    expect(counts).toHaveLength(SHARDS_PER_IDENTITY);
    const stay = Math.ceil(limit / SHARDS_PER_IDENTITY / 16);
    expect(Math.max(...counts) - Math.min(...counts)).toBeLessThanOrEqual(stay);
    expect(new Set(keys.slice(0, Math.ceil(limit / 400))).size, "the first few share one").toBe(1);
  },
);

test("runs that are only recorded use the same shards, each for a thousand runs", async () => {
  const [recorded, queued] = [[], []];
  for (let n = 0; n < 1000 * SHARDS_PER_IDENTITY; n++) recorded.push(await recordingShardKey("grace"));
  for (let n = 0; n < SHARDS_PER_IDENTITY; n++) queued.push(await shardKey("grace", undefined, 16));
  expect(new Set(recorded.slice(0, 1000)).size).toBe(1);
  expect(new Set(recorded)).toEqual(new Set(queued));
});

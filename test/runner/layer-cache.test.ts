import { readdirSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { Spool } from "#runner/files/spool.ts";
import { KEPT_UNUSED_MS, LayerCache } from "#runner/sessions/layer-cache.ts";
import { testLogger } from "#test/support/runner.ts";

const MIB = 1024 * 1024;
const OWNER = { agent: "keeper", session: { key: "s" } };

/** With room for 3 MiB. */
async function newCache() {
  const root = await mkdtemp(path.join(tmpdir(), "sallyport-layers-"));
  onTestFinished(() => rm(root, { recursive: true }));
  const cache = new LayerCache(path.join(root, "layers"), testLogger().logger);
  await cache.resize(60);
  async function keep(id: string, bytes = MIB) {
    const spool = new Spool(path.join(root, "run"));
    await cache.keep(OWNER, id, await spool.add(Readable.from([Buffer.alloc(bytes, id)]), Infinity));
    await spool.clear();
  }
  const use = (id: string) => cache.read(OWNER, id, (copy) => finished(copy.resume()));
  const held = () => ["a", "b", "c", "d", "e"].filter((id) => cache.has(OWNER, id)).join("");
  return { cache, keep, use, held, files: () => readdirSync(path.join(root, "layers")).length };
}

test("the least recently used copies make room, and a layer that could never fit displaces none", async () => {
  const { cache, keep, use, held, files } = await newCache();
  for (const id of "abcc") await keep(id);
  expect(await use("a")).toBe(true);
  await keep("d");
  await keep("e", 3 * MIB + 1);
  expect([held(), files()]).toEqual(["acd", 3]);
  await cache.resize(20);
  expect([held(), files()]).toEqual(["d", 1]);
});

test("a copy leaves the disk once it has been unused for an hour", async () => {
  const { keep, use, held, files } = await newCache();
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  for (const id of "ab") await keep(id);
  vi.advanceTimersByTime(KEPT_UNUSED_MS - 1);
  await use("b");
  vi.advanceTimersByTime(1);
  expect(held()).toBe("b");
  vi.advanceTimersByTime(KEPT_UNUSED_MS);
  vi.useRealTimers();
  await expect.poll(files).toBe(0);
});

test("a copy that cannot be used is removed, but not for a run that was stopped", async () => {
  const { cache, keep, held } = await newCache();
  await keep("a");
  const fail = async (copy: Readable) => {
    copy.destroy();
    throw new Error("the container has gone");
  };
  expect([await cache.read(OWNER, "a", fail, AbortSignal.abort()), held()]).toEqual([false, "a"]);
  expect([await cache.read(OWNER, "a", fail), held()]).toEqual([false, ""]);
});

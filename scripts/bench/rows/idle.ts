/** What an idle deployment costs, after it has done some work. */
import assert from "node:assert/strict";
import { globSync, readFileSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { SILENT_AFTER_MS } from "#protocol/link.ts";
import { containersOf, docker } from "#test/support/runner.ts";
import { catConfig, catThroughApi } from "../cat.ts";
import { settled } from "../measure.ts";
import { own, resident } from "../memory.ts";
import type { Bench, Result, Row } from "../row.ts";

const RUNS = 10;
/** A pool that has had work looks once more, when its runner would count as silent. */
const QUIET_AFTER_MS = SILENT_AFTER_MS + 5000;
/** Several of the runner's pings. */
const WATCHED_MS = 60_000;

/** A row cannot be written without a write to its database's log, which stays for ten seconds at least. */
async function databasesWritten({ stateDir }: Bench, since: number, until: number): Promise<number> {
  const written = new Set<string>();
  while (Date.now() < until) {
    await sleep(2000);
    for (const log of globSync(`${stateDir}/gateway/**/*.sqlite-wal`)) {
      const stats = statSync(log, { throwIfNoEntry: false });
      if (stats?.size && stats.mtimeMs > since) written.add(log);
    }
  }
  return written.size;
}

/** The only child of the container's init. */
function shimOf(container: string): number {
  const init = docker("inspect", "--format", "{{.State.Pid}}", container);
  return Number(readFileSync(`/proc/${init}/task/${init}/children`, "utf8"));
}

async function measure(bench: Bench): Promise<Result[]> {
  for (let run = 0; run < RUNS; run++) await catThroughApi(bench, "message");
  assert.ok((await databasesWritten(bench, 0, Date.now() + 1000)) > 0, "The writes of the runs were not seen.");
  await settled(bench, 1);
  const containers = (await bench.client.listRunners()).flatMap(({ id }) => containersOf(id));
  await sleep(QUIET_AFTER_MS);
  const written = await databasesWritten(bench, Date.now(), Date.now() + WATCHED_MS);
  const atMost = (atMost: number, label: string, unit: string, values: number[]): Result => ({
    ours: { label, unit, values },
    target: { atMost },
  });
  return [
    atMost(120, "the runner, resident", "MiB", [resident(bench.pid)]),
    atMost(25, "a warm shim, of its own", "MiB", containers.map(shimOf).map(own)),
    atMost(0, "gateway databases written to in a minute", "files", [written]),
  ];
}

export const idle: Row = { name: "idle", run: (withBench) => withBench({ config: catConfig(1) }, measure) };

/** Many bytes into a container and out of it, each timed as a whole run. */
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { startService } from "#test/support/http-service.ts";
import { inTurn, longRounds, MIB, millisecondsFor, settled, type Side } from "../measure.ts";
import { growthDuring } from "../memory.ts";
import { millisecondsThroughCat } from "../peers/attached-cat.ts";
import type { Bench, Result, Row, WithBench } from "../row.ts";

const FILE_MIB = 25;
const BLOCK = randomBytes(MIB);
const blocks = (mebibytes: number): Buffer[] => Array.from({ length: mebibytes }, () => BLOCK);

/** Gives the milliseconds that so many MiB took. */
export type Move = (mebibytes: number) => Promise<number>;

export type Carrier = <Value>(
  withBench: WithBench,
  use: (bench: Bench, move: Move) => Promise<Value>,
) => Promise<Value>;

/** A CONNECT tunnel, as every https download is. */
export const downloading: Carrier = async (withBench, use) => {
  const server = await startService();
  server.handle = ({ url, response }) => {
    const mebibytes = Number(url.slice(1));
    Readable.from(blocks(mebibytes)).pipe(response.setHeader("content-length", mebibytes * MIB));
  };
  const { host } = new URL(server.url);
  const config = `agents = [{ id = "sh", kind = "cli", command = "sh", network = { allow = ["${host}"] } }]`;
  const moveIn = (bench: Bench): Move => {
    return (mebibytes) =>
      millisecondsFor(async () => {
        const flags = `--silent --proxytunnel --proxy "$HTTP_PROXY" --noproxy "" -o /dev/null -w '%{size_download}'`;
        const message = `curl ${flags} ${server.url}/${mebibytes}`;
        const run = await bench.client.createRun({ agent: "sh", message, wait: true });
        assert.equal(run.text, String(mebibytes * MIB), run.error?.message);
      });
  };
  try {
    return await withBench({ config }, (bench) => use(bench, moveIn(bench)));
  } finally {
    server.stop();
  }
};

/** Sparse files take no time to make, and nothing on the way compresses. The run ends once R2 has them. */
export const uploading: Carrier = (withBench, use) => {
  const config = `
    limits = { files = 40, total_file_bytes = ${1000 * MIB} }
    agents = [{ id = "sh", kind = "artifact-cli", command = "sh" }]`;
  const moveOut = (bench: Bench): Move => {
    return (mebibytes) =>
      millisecondsFor(async () => {
        const message = `cd "$SALLYPORT_ARTIFACT_DIR" && truncate -s ${FILE_MIB}M $(seq ${mebibytes / FILE_MIB})`;
        const run = await bench.client.createRun({ agent: "sh", message, wait: true });
        const stored = run.artifacts.reduce((sum, { size }) => sum + size, 0);
        assert.equal(stored, mebibytes * MIB, JSON.stringify(run));
      });
  };
  return withBench({ config }, (bench) => use(bench, moveOut(bench)));
};

function bytesRow(name: string, label: string, carrier: Carrier, atLeast: number): Row {
  const measure = async (bench: Bench, move: Move): Promise<Result[]> => {
    const rateOf = (label: string, milliseconds: () => Promise<number>): Side => ({
      label,
      measure: () => settled(bench, 1).then(async () => 100_000 / (await milliseconds())),
    });
    const ours = rateOf(label, () => move(100));
    const peer = rateOf("the same through an attached cat", () => millisecondsThroughCat(blocks(100)));
    const results: Result[] = [];
    const growth = await growthDuring(bench.pid, async () => {
      results.push({ ...(await inTurn(longRounds(bench), "MiB/s", ours, peer)), target: { atLeast } });
    });
    const grown = { label: "the runner's greatest growth, over all rounds", unit: "MiB", values: [growth] };
    return [...results, { ours: grown, target: { atMost: 64 } }];
  };
  return { name, run: (withBench) => carrier(withBench, measure) };
}

export const download: Row = bytesRow("download", "100 MiB through the egress proxy", downloading, 0.6);
export const artifacts: Row = bytesRow("artifacts", "100 MiB of artifacts stored", uploading, 0.4);

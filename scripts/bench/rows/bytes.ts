/** Many bytes into a container and out of it, each timed as a whole run. */
import assert from "node:assert/strict";
import { hash, randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { startService } from "#test/support/http-service.ts";
import { inTurn, longRounds, MIB, millisecondsFor, settled, type Side } from "../measure.ts";
import { growthDuring } from "../memory.ts";
import { millisecondsThroughCat } from "../peers/attached.ts";
import { withBareWorker } from "../peers/bare-worker.ts";
import type { Bench, Result, Row, WithBench } from "../row.ts";

const MOVED_MIB = 100;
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

/** Sparse files take no time to make, and nothing on the way compresses. The run ends once the gateway has them. */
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

function rateOf(bench: Bench, label: string, move: Move): Side {
  return { label, measure: () => settled(bench, 1).then(async () => (1000 * MOVED_MIB) / (await move(MOVED_MIB))) };
}

async function besideCat(bench: Bench, ours: Side, atLeast: number): Promise<Result[]> {
  const peer = rateOf(bench, "the same through an attached cat", (mebibytes) =>
    millisecondsThroughCat(blocks(mebibytes)),
  );
  const results: Result[] = [];
  const growth = await growthDuring(bench.pid, async () => {
    results.push({ ...(await inTurn(longRounds(bench), "MiB/s", ours, peer)), target: { atLeast } });
  });
  const grown = { label: "the runner's greatest growth, over all rounds", unit: "MiB", values: [growth] };
  return [...results, { ours: grown, target: { atMost: 64 } }];
}

function straightIntoR2(url: string): Move {
  const body = Buffer.alloc(FILE_MIB * MIB);
  const request = { method: "PUT", body, headers: { sha256: hash("sha256", body) } };
  return (mebibytes) =>
    millisecondsFor(async () => {
      for (let sent = 0; sent < mebibytes; sent += FILE_MIB) assert.ok((await fetch(url, request)).ok);
    });
}

export const download: Row = {
  name: "download",
  run: (withBench) =>
    downloading(withBench, (bench, move) =>
      besideCat(bench, rateOf(bench, "100 MiB through the egress proxy", move), 0.6),
    ),
};

export const artifacts: Row = {
  name: "artifacts",
  run: (withBench) =>
    uploading(withBench, async (bench, move) => {
      const ours = rateOf(bench, "100 MiB of artifacts stored", move);
      const besideR2 = (url: string): Promise<Result> =>
        inTurn(longRounds(bench), "MiB/s", ours, rateOf(bench, "the same from the host into R2", straightIntoR2(url)));
      return [...(await besideCat(bench, ours, 0.4)), await withBareWorker(besideR2)];
    }),
};

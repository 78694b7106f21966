/** From `POST /api/runs` to the finished run of `cat`, beside `docker run --rm` of `cat`. They take turns. */
import assert from "node:assert/strict";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { BASE_IMAGE, dockerRun, dockerRunArguments } from "../docker-run.ts";
import { millisecondsFor, settled } from "../measure.ts";
import type { Bench, Result, Row } from "../row.ts";

const CONFIG = '[[agents]]\nid = "cat"\nkind = "cli"\ncommand = "cat"\nwarm = 1';
const UNTIMED_ROUNDS = 3;

async function measure(bench: Bench): Promise<Result[]> {
  const peerArguments = [...dockerRunArguments(BASE_IMAGE, containerLimitsSchema.parse({})), "cat"];
  const ours: number[] = [];
  const peer: number[] = [];
  for (let round = 0; round < UNTIMED_ROUNDS + bench.samples; round++) {
    const message = `message ${round}`;
    const viaGateway = async (): Promise<void> =>
      assert.equal((await bench.client.createRun({ agent: "cat", message, wait: true })).text, message);
    await settled(bench, 1);
    ours.push(await millisecondsFor(viaGateway));
    await settled(bench, 1);
    peer.push(await millisecondsFor(async () => assert.equal(await dockerRun(peerArguments, message), message)));
  }
  return [
    {
      ours: { label: "POST /api/runs to the finished run of cat", unit: "ms", values: ours.slice(UNTIMED_ROUNDS) },
      peer: { label: "docker run --rm of cat, same restrictions", unit: "ms", values: peer.slice(UNTIMED_ROUNDS) },
      target: { atMost: 0.25 },
    },
  ];
}

export const warmRun: Row = { name: "warm-run", run: (withBench) => withBench({ config: CONFIG }, measure) };

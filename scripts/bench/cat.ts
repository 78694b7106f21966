/** The same trivial job, done by us and by the peer. */
import assert from "node:assert/strict";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { BASE_IMAGE } from "#test/support/runner.ts";
import { dockerRun, dockerRunArguments } from "./peers/docker-run.ts";
import type { Bench } from "./row.ts";

export const PEER_LABEL = "docker run --rm of cat, same restrictions";

const PEER_ARGUMENTS = [...dockerRunArguments(BASE_IMAGE, containerLimitsSchema.parse({})), "cat"];

export function catConfig(warm: number): string {
  return `[[agents]]\nid = "cat"\nkind = "cli"\ncommand = "cat"\nwarm = ${warm}`;
}

export async function catThroughApi({ client }: Bench, message: string): Promise<void> {
  assert.equal((await client.createRun({ agent: "cat", message, wait: true })).text, message);
}

export async function catInDocker(message: string): Promise<void> {
  assert.equal(await dockerRun(PEER_ARGUMENTS, message), message);
}

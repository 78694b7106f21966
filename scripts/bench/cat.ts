/** The same trivial job, done by us and by the peer. */
import assert from "node:assert/strict";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { BASE_IMAGE } from "#test/support/runner.ts";
import { dockerRun, dockerRunArguments } from "./peers/docker-run.ts";
import type { Bench } from "./row.ts";

export const PEER_LABEL = "docker run --rm of cat, same restrictions";
export const PLAINER_PEER_LABEL = "the same with no scratch mounts";

const PEER_ARGUMENTS = [...dockerRunArguments(BASE_IMAGE, containerLimitsSchema.parse({})), "cat"];

export function catConfig(warm: number): string {
  return `[[agents]]\nid = "cat"\nkind = "cli"\ncommand = "cat"\nwarm = ${warm}`;
}

export async function catThroughApi({ client }: Bench, message: string): Promise<void> {
  assert.equal((await client.createRun({ agent: "cat", message, wait: true })).text, message);
}

export async function catInDocker(message: string, { scratch = true } = {}): Promise<void> {
  const args = PEER_ARGUMENTS.filter((flag) => scratch || !flag.startsWith("--tmpfs="));
  assert.equal(await dockerRun(args, message), message);
}

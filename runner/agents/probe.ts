/** Asks an agent's program whether it could take a turn. Its container has no egress, so nothing can be spent. */
import { setTimeout } from "node:timers/promises";
import { messageOf } from "#protocol/errors.ts";
import type { Readiness } from "../adapters/adapter.ts";
import type { AgentContainer } from "./agent-container.ts";

const ANSWER_WITHIN_MS = 120_000;

const HINTS = {
  needs_credentials:
    "Give it a key through `brokers` or `secrets`. If it needs the network to sign in, set probe = false.",
  unreachable: "Install the program in the agent's image (`build` or `image`), and check `command` and `args`.",
};

async function ask(container: AgentContainer): Promise<Readiness> {
  const { agent, adapter } = container.blueprint;
  const options = { model: agent.model };
  const process = await container.launch(options);
  return (await adapter.probe?.(agent, { ...options, env: container.env }, process)) ?? { state: "ready" };
}

/** Uses the container up. */
export async function probe(container: AgentContainer): Promise<Readiness> {
  const silent: Readiness = { state: "unreachable", detail: "The agent did not answer." };
  const answer = await Promise.race([ask(container), setTimeout(ANSWER_WITHIN_MS, silent, { ref: false })])
    .catch((error: unknown): Readiness => ({ state: "unreachable", detail: messageOf(error) }))
    .finally(() => container.remove());
  if (answer.state === "ready") return answer;
  return {
    ...answer,
    detail: `${container.blueprint.egress.mask(answer.detail).slice(0, 1500)} ${HINTS[answer.state]}`,
  };
}

import type { Agent } from "#protocol/config/agent.ts";
import type { Adapter } from "./adapter.ts";
import { commandAdapter } from "./command/command.ts";

/** The agents that a runner runs in a container. */
export type ContainerAgent = Extract<Agent, { warm: number }>;

const ADAPTERS: { [Kind in ContainerAgent["kind"]]: Adapter<ContainerAgent & { kind: Kind }> } = {
  cli: commandAdapter({ artifacts: false }),
  "artifact-cli": commandAdapter({ artifacts: true }),
};

export function runsInContainer(agent: Agent): agent is ContainerAgent {
  return Object.hasOwn(ADAPTERS, agent.kind);
}

export function adapterFor(agent: ContainerAgent): Adapter<ContainerAgent> {
  return ADAPTERS[agent.kind];
}

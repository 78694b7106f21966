/** How each agent stands, from what the runners advertise. */
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { agentInfoSchema, type AgentInfo } from "#protocol/diagnostics.ts";
import type { RunnerInfo } from "#protocol/link.ts";

type Standing = Pick<AgentInfo, "state" | "detail">;

const BEST_FIRST: AgentInfo["state"][] = ["ready", "preparing", "needs_credentials", "unreachable", "no_runner"];

function standingAt(runner: RunnerInfo, agent: GatewayAgent): Standing[] {
  const offering = runner.pool === agent.pool && runner.agents.find(({ id }) => id === agent.id);
  if (!offering || runner.silent || runner.state === "draining") return [];
  return [
    runner.problem === undefined
      ? { state: offering.state, detail: offering.detail }
      : { state: "unreachable", detail: runner.problem },
  ];
}

export function describeAgent(agent: GatewayAgent, runners: RunnerInfo[]): AgentInfo {
  const [best = { state: "no_runner", detail: `No runner in the pool ${agent.pool} offers it.` }] = runners
    .flatMap((runner) => standingAt(runner, agent))
    .sort((a, b) => BEST_FIRST.indexOf(a.state) - BEST_FIRST.indexOf(b.state));
  return agentInfoSchema.parse({ ...agent, ...best });
}

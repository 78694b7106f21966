/** How each agent stands, from what the runners advertise or from a probe of its endpoint. */
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { secretNames } from "#protocol/config/config.ts";
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import { agentInfoSchema, type AgentInfo } from "#protocol/diagnostics.ts";
import { messageOf } from "#protocol/errors.ts";
import type { RunnerInfo } from "#protocol/link.ts";
import { secretsOf, type Env } from "../env.ts";
import { connectionTo } from "../upstreams/connection.ts";
import { upstreamFor } from "../upstreams/registry.ts";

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

const PROBE_WITHIN_MS = 5000;

async function probe(env: Env, upstream: HttpAgent): Promise<Standing> {
  const missing = secretNames(upstream).filter((name) => !secretsOf(env)(name));
  if (missing.length > 0)
    return { state: "needs_credentials", detail: `The gateway does not have ${missing.join(", ")}.` };
  try {
    await upstreamFor(upstream).probe?.(connectionTo(env, upstream, AbortSignal.timeout(PROBE_WITHIN_MS)));
    return { state: "ready" };
  } catch (error) {
    return { state: "unreachable", detail: messageOf(error) };
  }
}

export async function describeAgent(env: Env, agent: GatewayAgent, runners: RunnerInfo[]): Promise<AgentInfo> {
  if (agent.upstream?.via === "gateway")
    return agentInfoSchema.parse({ ...agent, ...(await probe(env, agent.upstream)) });
  const [best = { state: "no_runner", detail: `No runner in the pool ${agent.pool} offers it.` }] = runners
    .flatMap((runner) => standingAt(runner, agent))
    .sort((a, b) => BEST_FIRST.indexOf(a.state) - BEST_FIRST.indexOf(b.state));
  return agentInfoSchema.parse({ ...agent, ...best });
}

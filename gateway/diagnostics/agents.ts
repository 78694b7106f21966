/** How each agent stands, from what the runners advertise or from a probe of its endpoint. */
import type { GatewayAgent } from "#protocol/config/agent.ts";
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import { agentInfoSchema, type AgentInfo } from "#protocol/diagnostics.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { RunnerInfo } from "#protocol/link.ts";
import { currentDeployment } from "../directory/deployment.ts";
import { secretsOf, type Env } from "../env.ts";
import { connectionTo } from "../upstreams/connection.ts";
import { upstreamFor } from "../upstreams/registry.ts";
import { missingSecrets } from "./checks.ts";

type Standing = Pick<AgentInfo, "state" | "detail" | "fix">;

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
const CHECK_ENDPOINT = "Check that the agent is running, and its `endpoint` and keys.";

export async function probe(env: Env, upstream: HttpAgent, origin: string): Promise<Standing> {
  try {
    const doubt = await upstreamFor(upstream).probe?.(
      connectionTo(env, upstream, AbortSignal.timeout(PROBE_WITHIN_MS)),
      origin,
    );
    return { state: "ready", detail: doubt ?? undefined };
  } catch (error) {
    if (error instanceof SallyportError)
      return { state: "unreachable", detail: error.message, fix: error.hint ?? CHECK_ENDPOINT };
    return { state: "unreachable", detail: `Its endpoint did not answer (${messageOf(error)}).`, fix: CHECK_ENDPOINT };
  }
}

async function standingOf(env: Env, agent: GatewayAgent, runners: RunnerInfo[], origin: string): Promise<Standing> {
  const { upstream } = agent;
  const [best = { state: "no_runner", detail: `No runner in the pool ${agent.pool} offers it.` }] = runners
    .flatMap((runner) => standingAt(runner, agent))
    .sort((a, b) => BEST_FIRST.indexOf(a.state) - BEST_FIRST.indexOf(b.state));
  if (!upstream || (upstream.via === "runner" && best.state !== "ready")) return best;
  const missing = missingSecrets(await currentDeployment(env), secretsOf(env), upstream);
  if (missing.length > 0)
    return { state: "needs_credentials", detail: `The gateway does not have ${missing.join(", ")}.` };
  return probe(env, upstream, origin);
}

export async function describeAgent(
  env: Env,
  agent: GatewayAgent,
  runners: RunnerInfo[],
  origin: string,
): Promise<AgentInfo> {
  const skills = agent.upstream?.kind === "a2a" ? agent.upstream.skills : undefined;
  return agentInfoSchema.parse({ ...agent, skills, ...(await standingOf(env, agent, runners, origin)) });
}

/** What is wrong with an HTTP agent's endpoint only for the place where the gateway runs. */
import type { Config } from "#protocol/config/config.ts";
import { isOnLoopback, loopProblem } from "#protocol/config/endpoints.ts";
import { isHttpAgent, type HttpAgent } from "#protocol/config/http-agent.ts";
import { ConfigError, type Problem } from "./problems.ts";

function endpointProblems({ agents }: Config, problemOf: (agent: HttpAgent) => string | undefined): Problem[] {
  return agents.flatMap((agent, at) => {
    const problem = isHttpAgent(agent) && problemOf(agent);
    return problem ? [{ path: ["agents", at, "endpoint"], message: `${problem}.` }] : [];
  });
}

export function loopProblems(config: Config, gatewayUrl: string | undefined): Problem[] {
  return gatewayUrl ? endpointProblems(config, ({ endpoint }) => loopProblem(endpoint, [gatewayUrl])) : [];
}

export function refuseLoops(file: string, config: Config, gatewayUrl: string): void {
  const problems = loopProblems(config, gatewayUrl);
  if (problems.length > 0) throw new ConfigError(file, problems, config);
}

export function refuseLoopbackOnCloudflare(file: string, config: Config): void {
  const problem =
    'is on loopback, which a Worker on Cloudflare cannot reach: set via = "runner", or give a public https URL';
  const problems = endpointProblems(config, ({ via, endpoint }) =>
    via === "gateway" && isOnLoopback(endpoint) ? problem : undefined,
  );
  if (problems.length > 0) throw new ConfigError(file, problems, config);
}

/** How a container reaches its repositories: through brokers that add the token, and that lead to fetching alone. */
import type { BrokerConfig, EgressConfig } from "#protocol/config/egress.ts";
import { repoUrls, type WorkspaceConfig } from "#protocol/config/workspace.ts";

/** The variable that holds the loopback URL of a listed repository. */
export function remoteVariable(repos: string[], repo: string): string {
  return `SALLYPORT_REPO_${repos.indexOf(repo)}`;
}

export function gitBroker({ token_env }: WorkspaceConfig, repo: string, paths: string[]): BrokerConfig {
  return { url: repo, auth: token_env ? "basic" : "none", header: "authorization", from_env: token_env, paths };
}

export function withRepoBrokers(agent: EgressConfig & { workspace?: WorkspaceConfig }): EgressConfig {
  const { workspace } = agent;
  if (!workspace) return agent;
  const brokers = { ...agent.brokers };
  for (const repo of repoUrls(workspace)) {
    brokers[remoteVariable(repoUrls(workspace), repo)] = gitBroker(workspace, repo, [
      "GET /info/refs",
      "POST /git-upload-pack",
    ]);
  }
  return { ...agent, brokers };
}

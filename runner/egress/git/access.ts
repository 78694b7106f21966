/** Which repositories a container may fetch, at which loopback addresses, and the token that the runner adds. */
import { repoUrls, type WorkspaceConfig } from "#protocol/config/workspace.ts";
import { hasWildcard } from "#protocol/repos.ts";
import { basicCredentials, bearerOf, MIN_KEY_LENGTH } from "../brokers/credentials.ts";
import type { Env } from "../host-proxy.ts";

/** The same for every agent, since it is written into checkouts that agents share. It is just below the tools' port. */
export const GIT_PORT = 28_478;
export const GIT_PROXY_URL = `http://127.0.0.1:${GIT_PORT}`;

export interface GitAccess {
  /** Clone URLs, some of which may have wildcards. */
  repos: string[];
  token?: {
    /** The runner's variable that holds it. */
    variable: string;
    /** Authorization headers: for git itself, and for the host's API. */
    basic: string;
    bearer: string;
    /** What no answer may echo. */
    values: string[];
  };
}

export function gitAccess(workspace: WorkspaceConfig | undefined, env: Env): GitAccess {
  const repos = repoUrls(workspace);
  const variable = workspace?.token_env;
  if (!variable || repos.length === 0) return { repos };
  const key = env[variable]?.trim() ?? "";
  const encoded = basicCredentials(key);
  const values = [key, encoded].filter((value) => value.length >= MIN_KEY_LENGTH);
  return { repos, token: { variable, basic: `Basic ${encoded}`, bearer: bearerOf(key), values } };
}

/** Where a container finds a repository: `https://host/a/b.git` is at `/https/host/a/b.git` of the git proxy. */
export function proxiedUrl(repo: string): string {
  return `${GIT_PROXY_URL}/${repo.replace("://", "/")}`;
}

/** Puts repositories' own addresses back into what git said of them. */
export function withRealUrls(text: string): string {
  return text.replaceAll(`${GIT_PROXY_URL}/https/`, "https://").replaceAll(`${GIT_PROXY_URL}/http/`, "http://");
}

/** The address of each repository that `repos` names, by its place in that list. */
export function repoVariables({ repos }: GitAccess): Record<string, string> {
  return Object.fromEntries(
    repos.flatMap((repo, index) => (hasWildcard(repo) ? [] : [[`SALLYPORT_REPO_${index}`, proxiedUrl(repo)]])),
  );
}

import type { IdentityInfo, StoredConfig } from "#protocol/directory.ts";
import type { DeploymentKeys } from "./keys.ts";
import type { StoredRemoteAgent } from "./remote-agents.ts";
import type { StoredToken } from "./tokens.ts";

/** A change to config or tokens reaches every isolate within this time. */
export const CACHE_MS = 4000;

/** All that a Worker needs to judge a request without asking again. */
export interface Snapshot extends Pick<StoredConfig, "version" | "config"> {
  revision: number;
  keys: DeploymentKeys;
  identities: IdentityInfo[];
  tokens: StoredToken[];
  remoteAgents: StoredRemoteAgent[];
}

/** Registered A2A agents. They join the config's agents, after them, and give way to one of the same name. */
import { gatewayPartOfAgent } from "#protocol/config/agent.ts";
import type { GatewayConfig } from "#protocol/config/config.ts";
import { a2aAgentSchema } from "#protocol/config/http-agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import { isCalled } from "#protocol/policy/routing.ts";
import type { RemoteAgent } from "#protocol/remote-agents.ts";
import { records, type Database } from "../durable/database.ts";
import { configInForce } from "./configs.ts";

const MAX_REMOTE_AGENTS = 100;

export interface StoredRemoteAgent {
  agent: RemoteAgent;
  /** The name is new for each registration, so a run that began under an earlier one cannot send the key elsewhere. */
  key?: { name: string; value: string };
}

export function allRemoteAgents(db: Database): StoredRemoteAgent[] {
  return records(db, "SELECT record FROM remote_agents ORDER BY id");
}

export function storeRemoteAgent(db: Database, stored: StoredRemoteAgent): void {
  const { id } = stored.agent;
  if (configInForce(db).config.agents.some((agent) => isCalled(agent, id))) {
    throw new SallyportError("conflict", `The config already has an agent called ${id}.`);
  }
  if (allRemoteAgents(db).filter(({ agent }) => agent.id !== id).length >= MAX_REMOTE_AGENTS) {
    throw new SallyportError("conflict", `There are already ${MAX_REMOTE_AGENTS} registered agents.`);
  }
  db.run("INSERT OR REPLACE INTO remote_agents VALUES (?, ?)", id, JSON.stringify(stored));
}

export function deleteRemoteAgent(db: Database, id: string): RemoteAgent {
  const [stored] = records<StoredRemoteAgent>(db, "DELETE FROM remote_agents WHERE id = ? RETURNING record", id);
  if (!stored)
    throw new SallyportError(
      "not_found",
      `No agent is registered as ${id}.`,
      "An agent in the config is removed there.",
    );
  return stored.agent;
}

export function withRemoteAgents(config: GatewayConfig, stored: StoredRemoteAgent[]): GatewayConfig {
  const added = stored
    .filter(({ agent: { id } }) => !config.agents.some((agent) => isCalled(agent, id)))
    .map(({ agent, key }) =>
      gatewayPartOfAgent(a2aAgentSchema.strip().parse({ ...agent, kind: "a2a", api_key_env: key?.name })),
    );
  return { ...config, agents: [...config.agents, ...added] };
}

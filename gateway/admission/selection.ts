/** Chooses the agent for a turn, and refuses what that agent may not be asked. */
import type { GatewayAgent } from "#protocol/config/agent.ts";
import type { GatewayConfig } from "#protocol/config/config.ts";
import type { Capability } from "#protocol/config/kinds.ts";
import { SallyportError } from "#protocol/errors.ts";
import { checkModel } from "#protocol/policy/models.ts";
import { allowedAgent, type Route } from "#protocol/policy/routing.ts";
import { listedRepo } from "#protocol/repos.ts";
import type { WorkspaceRequest } from "#protocol/run.ts";

export interface Wishes {
  agent?: string;
  model?: string;
  requires?: Capability[];
  workspace?: WorkspaceRequest;
}

export interface Selection {
  agent: GatewayAgent;
  rule: number | null;
  reason: string;
}

function checkWorkspace(agent: GatewayAgent, workspace: WorkspaceRequest | undefined): void {
  if (workspace && !listedRepo(agent.repos, workspace.repo)) {
    const hint = "An operator can add it to the agent's `workspace.repos`.";
    throw new SallyportError("forbidden", `The agent ${agent.id} may not clone that repository.`, hint);
  }
}

export function select(config: GatewayConfig, route: Route, wishes: Wishes): Selection {
  const first = wishes.agent === undefined ? route.defaultAgent : allowedAgent(config, route, wishes.agent);
  const required = wishes.requires ?? [];
  const lacks = (agent: GatewayAgent): Capability[] => required.filter((need) => !agent.capabilities.includes(need));
  const agent = [first, ...route.agents].find((candidate) => lacks(candidate).length === 0);
  if (!agent) {
    throw new SallyportError("no_capable_agent", `None of your agents has all of: ${required.join(", ")}.`);
  }
  checkModel(agent, wishes.model);
  checkWorkspace(agent, wishes.workspace);
  const firstReason = wishes.agent === undefined ? "the caller's default agent" : "named by the caller";
  const reason =
    agent === first
      ? firstReason
      : `the first allowed agent with ${required.join(", ")}; ${first.id} lacks ${lacks(first).join(", ")}`;
  return { agent, rule: route.rule, reason };
}

/** Starts a run for another run: as the same identity, and only on an agent that the identity could ask itself. */
import type { DelegationRequest } from "#protocol/delegation.ts";
import { SallyportError } from "#protocol/errors.ts";
import { isCalled, routeFor } from "#protocol/policy/routing.ts";
import type { Deployment } from "../../directory/deployment.ts";
import { passBudgets } from "../../ledger/pass-budgets.ts";
import { checkMessageSize, select } from "../../policy/selection.ts";
import type { Context } from "../context.ts";
import { createRun } from "../runs/lifecycle.ts";
import type { RunRecord, Turn } from "../runs/record.ts";
import { saveRun } from "../runs/store.ts";
import { liveParent } from "./children.ts";
import type { Lineage } from "./lineage.ts";

/** Refuses a child that would pass a limit. */
function lineageUnder(parent: RunRecord): Lineage {
  const { delegate, id } = parent.agent;
  if (!delegate) throw new SallyportError("forbidden", `The agent ${id} may not delegate.`);
  const above = parent.lineage;
  const depth = (above?.depth ?? 0) + 1;
  const maxDepth = Math.min(delegate.max_depth, above?.maxDepth ?? Infinity);
  const maxRuns = Math.min(delegate.max_runs, above?.maxRuns ?? Infinity);
  if (depth > maxDepth) {
    throw new SallyportError("forbidden", `Delegation may go ${maxDepth} deep (delegate.max_depth).`);
  }
  if ((parent.children?.length ?? 0) >= maxRuns) {
    throw new SallyportError("forbidden", `A run may delegate ${maxRuns} times (delegate.max_runs).`);
  }
  return { parent: parent.id, depth, maxDepth, maxRuns, chat: parent.chat ?? above?.chat };
}

async function turnFor(
  context: Context,
  deployment: Deployment,
  parent: RunRecord,
  request: DelegationRequest,
): Promise<Turn> {
  const { config } = deployment;
  const lineage = lineageUnder(parent);
  const person = deployment.people.identity(parent.identity);
  if (!person) throw new SallyportError("forbidden", `${parent.identity} may no longer start runs.`);
  const caller = { ...person, agents: parent.tokenScope };
  const route = routeFor(config, caller, lineage.chat);
  const names = parent.agent.delegate?.agents ?? [];
  const open = route.agents.filter((agent) => names.some((name) => name === "*" || isCalled(agent, name)));
  if (!open.some((agent) => isCalled(agent, request.agent))) {
    const listed = open.map(({ id }) => id).join(", ") || "no agent";
    throw new SallyportError("forbidden", `That agent is not open to this run. It may delegate to: ${listed}.`);
  }
  checkMessageSize(request.message, config.limits);
  const { agent, rule } = select(config, route, { agent: request.agent });
  const { conversation, identity, origin, tokenScope } = parent;
  return {
    ...(await passBudgets({ env: context.env, deployment, caller }, agent, `${parent.id} ${request.key}`)),
    conversation,
    identity,
    origin,
    tokenScope,
    agent,
    rule,
    lineage,
    source: `delegate:${parent.id}`,
    configVersion: deployment.configVersion,
    limits: config.limits,
    selectionReason: `named by the agent ${parent.agent.id}`,
    aside: true,
    files: [],
    deliver: [],
  };
}

/** Gives the child's id. */
export async function delegate(
  context: Context,
  runId: string,
  attempt: number,
  request: DelegationRequest,
): Promise<string> {
  const { key } = request;
  const earlier = (parent: RunRecord): string | undefined =>
    parent.children?.find((child) => child.attempt === attempt && child.key === key)?.id;
  const deployment = await context.deployment();
  const asking = liveParent(context, runId, attempt);
  const known = earlier(asking);
  if (known) return known;
  const turn = await turnFor(context, deployment, asking, request);
  return context.transact(() => {
    const parent = liveParent(context, runId, attempt);
    const meanwhile = earlier(parent);
    if (meanwhile) return meanwhile;
    const { id } = createRun(context, { ...turn, lineage: lineageUnder(parent) }, request.message);
    saveRun(context, { ...parent, children: [...(parent.children ?? []), { id, attempt, key }] });
    return id;
  });
}

import type { GatewayAgent } from "#protocol/config/agent.ts";
import type { Budget } from "#protocol/config/budgets.ts";
import type { GatewayConfig } from "#protocol/config/config.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import { isCalled } from "#protocol/policy/routing.ts";

/** A budget as it applies to one run. `identity` and `agent` say whose runs count against it: any, where absent. */
export type Allowance = Omit<Budget, "group">;

export function allowancesFor(config: GatewayConfig, caller: Caller, agent: GatewayAgent): Allowance[] {
  return config.budgets
    .filter((budget) => (budget.identity ?? caller.id) === caller.id && isCalled(agent, budget.agent ?? agent.id))
    .filter(({ group }) => group === undefined || caller.groups.includes(group))
    .map(({ group, ...budget }) => {
      const shared = budget.agent !== undefined && budget.identity === undefined && group === undefined;
      return { ...budget, identity: shared ? undefined : caller.id, agent: budget.agent && agent.id };
    });
}

/** What was left under one cap when a run was admitted. */
export interface Headroom {
  unit: "usd" | "tokens" | "run_minutes";
  left: number;
  /** The end of the cap's period. A run that ends later is counted in the next. */
  until: number;
  /** The cap in words, to begin a sentence. */
  budget: string;
}

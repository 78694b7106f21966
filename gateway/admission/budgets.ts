/** Which budgets apply to a turn, and asking the ledger whether they allow it. */
import type { GatewayAgent } from "#protocol/config/agent.ts";
import type { GatewayConfig } from "#protocol/config/config.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import { isCalled } from "#protocol/policy/routing.ts";
import type { Remote } from "../durable/rpc.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Allowance, BudgetPass } from "../model/budget.ts";
import type { Turn } from "../model/turn.ts";

export function allowancesFor(config: GatewayConfig, caller: Caller, agent: GatewayAgent): Allowance[] {
  return config.budgets
    .filter((budget) => (budget.identity ?? caller.id) === caller.id && isCalled(agent, budget.agent ?? agent.id))
    .filter(({ group }) => group === undefined || caller.groups.includes(group))
    .map(({ group, ...budget }) => {
      const shared = budget.agent !== undefined && budget.identity === undefined && group === undefined;
      return { ...budget, identity: shared ? undefined : caller.id, agent: budget.agent && agent.id };
    });
}

/** Gives nothing if no budget applies, and throws if one refuses. The same key is counted once. */
export async function passBudgets(
  ledger: Pick<Remote<Ledger>, "admit">,
  { identity, agent }: Turn,
  allowances: Allowance[],
  key: string,
  unrecordedMs?: number,
): Promise<BudgetPass | undefined> {
  if (allowances.length === 0) return undefined;
  return { key, ...(await ledger.admit({ key, identity, agent: agent.id, allowances, unrecordedMs })) };
}

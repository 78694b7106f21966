import type { GatewayAgent } from "#protocol/config/agent.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import type { Turn } from "../conversation/runs/record.ts";
import type { Deployment } from "../directory/deployment.ts";
import type { Env } from "../env.ts";
import { ledgerOf } from "../objects.ts";
import { allowancesFor } from "../policy/budgets.ts";

/** Throws if a budget refuses the run. */
export async function passBudgets(
  {
    env,
    deployment,
    caller,
    recordedAfterwards,
  }: { env: Env; deployment: Deployment; caller: Caller; recordedAfterwards?: boolean },
  agent: GatewayAgent,
  key: string,
): Promise<Pick<Turn, "admission" | "warnings" | "headroom">> {
  const allowances = allowancesFor(deployment.config, caller, agent);
  if (allowances.length === 0) return {};
  const unrecordedMs = recordedAfterwards ? agent.timeout_ms : 0;
  return {
    admission: key,
    ...(await ledgerOf(env).admit({ key, identity: caller.id, agent: agent.id, allowances, unrecordedMs })),
  };
}

/** Pushes a finished turn's changes, if the agent's config says so. */
import type { AgentContainer } from "../../agents/agent-container.ts";
import { turnOf } from "../../sessions/memory.ts";
import { pushCheckout } from "../../workspace/push.ts";
import type { Checkout, Pushed } from "../../workspace/state.ts";
import type { AttemptContext } from "../context.ts";
import { unlessEnded } from "../outcome.ts";

export async function publish(
  context: AttemptContext,
  { blueprint, sandbox }: AgentContainer,
  checkout: Checkout | undefined,
  reply: string,
): Promise<Pushed | undefined> {
  const { job, spool, signal, emit } = context;
  if (!blueprint.repo?.push || !checkout) return undefined;
  context.limit(job.limits.runner_grace_ms, "workspace_error", "The changes were not pushed in time.");
  // The agent's own egress is closed by now, and the container has no way into this one.
  const egress = blueprint.egress.open({ emit, gitOnly: true });
  const ports = { sandbox, emit, spool, signal, host: egress.git };
  try {
    const limits = { turn: turnOf(job), maxPackBytes: job.limits.session_bytes };
    return await unlessEnded(pushCheckout({ ...ports, ...limits }, blueprint.repo, checkout, reply), context);
  } finally {
    await egress.close();
  }
}

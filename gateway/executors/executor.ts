import type { Remote } from "../durable/rpc.ts";
import type { DispatchedRun, Run, StartedRun } from "../model/run.ts";
import type { Pool } from "../pool/pool.ts";

/**
 * What carries a run out. It begins with `startAttempt` and reports with `takeEvents`, and is nudged when there
 * is a cancel or an answer. Each method is an effect: it is repeated until it returns, so it must be safe to repeat.
 */
export interface Executor {
  /** The run is dispatched. Gives false if nothing can take it at the moment. */
  start(run: DispatchedRun): Promise<boolean>;
  /** The started run has new directives. */
  nudge(run: StartedRun): Promise<void>;
  /** The run has ended without the executor's word. */
  withdraw(run: Run): Promise<void>;
}

/** Runs in a container: the agent's pool finds a runner, which then talks to the conversation itself. */
export function containerExecutor(pool: Pick<Remote<Pool>, "enqueue" | "nudge" | "withdraw">): Executor {
  return {
    start: ({ id, attempts, session, turn }) =>
      pool.enqueue({
        runId: id,
        attempt: attempts + 1,
        agent: turn.agent.id,
        identity: turn.identity,
        session: session?.key,
        depth: turn.lineage?.depth,
      }),
    nudge: ({ id, attempt }) => pool.nudge(id, attempt.runner),
    withdraw: ({ id }) => pool.withdraw(id),
  };
}

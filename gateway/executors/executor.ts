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
  /** The run has started, but `start` was never seen to return. */
  confirm?(run: StartedRun): Promise<unknown>;
  /** The started run has new directives. */
  nudge(run: StartedRun): Promise<void>;
  /** The run has ended without the executor's word. */
  withdraw(run: Run): Promise<void>;
}

/** Runs in a container: the agent's pool finds a runner, which then talks to the conversation itself. */
export function containerExecutor(pool: Pick<Remote<Pool>, "enqueue" | "nudge" | "withdraw">): Executor {
  const enqueue = ({ id, session, turn }: Run, attempt: number): Promise<boolean> =>
    pool.enqueue({
      runId: id,
      attempt,
      agent: turn.agent.id,
      identity: turn.identity,
      session: session?.key,
      depth: turn.lineage?.depth,
    });
  return {
    start: (run) => enqueue(run, run.attempts + 1),
    // An offer may leave before the pool's commit. A pool that lost the job offers it again, and so learns who has it.
    // Until a runner has a slot for that offer, the run's own deadline alone watches over it.
    confirm: (run) => enqueue(run, run.attempts),
    nudge: ({ id, attempt }) => pool.nudge(id, attempt.runner),
    withdraw: ({ id }) => pool.withdraw(id),
  };
}

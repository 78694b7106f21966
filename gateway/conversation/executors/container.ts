/** Runs in a container: the agent's pool finds a runner, which then talks to the conversation itself. */
import { poolOf } from "../../objects.ts";
import type { Executor } from "./executor.ts";

export const containerExecutor: Executor = {
  start: ({ env }, run) =>
    poolOf(env, run.agent.pool).enqueue({
      runId: run.id,
      attempt: run.attempts + 1,
      agent: run.agent.id,
      identity: run.identity,
      session: run.session?.key,
      depth: run.lineage?.depth,
    }),
  nudge: ({ env }, run) => poolOf(env, run.agent.pool).nudge(run.id, run.attempt?.runner),
  withdraw: ({ env }, run) => poolOf(env, run.agent.pool).withdraw(run.id),
};

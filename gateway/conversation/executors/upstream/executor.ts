/** Runs on an agent that is reached over HTTP. The conversation itself makes the calls. */
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import { poolOf } from "../../../objects.ts";
import { startAttempt } from "../../runs/attempts.ts";
import { findRun } from "../../runs/store.ts";
import type { Executor } from "../executor.ts";
import { stopUpstream } from "./drive.ts";

const LOOK_FOR_RUNNER_MS = 3000;

export function upstreamExecutor(agent: HttpAgent): Executor {
  return {
    async start(context, { id, lineage, agent: { timeout_ms } }) {
      const reachable =
        agent.via === "gateway" || (await poolOf(context.env, agent.pool).beginRelay(id, agent.id, lineage?.depth));
      context.transact(() => {
        if (findRun(context, id)?.phase !== "dispatched") return;
        if (!reachable) return context.effects.record("dispatch", id, context.now() + LOOK_FOR_RUNNER_MS);
        startAttempt(context, id, { runner_id: "gateway", offer: id, timeout_ms });
        context.effects.record("drive", id);
      });
      return reachable;
    },
    nudge: (context, { id }) => Promise.resolve(context.transact(() => context.effects.record("drive", id))),
    async withdraw(context, run) {
      await stopUpstream(context, run, agent);
    },
  };
}

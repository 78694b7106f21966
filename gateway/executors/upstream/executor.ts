/** Runs on an agent that is reached over HTTP. The conversation itself makes the calls. */
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import type { Limits } from "#protocol/config/limits.ts";
import { startAttempt } from "../../conversation/runs/attempts.ts";
import { findRun, unfinishedRuns } from "../../conversation/runs/store.ts";
import type { Database } from "../../durable/database.ts";
import type { Run } from "../../model/run.ts";
import { poolOf } from "../../pool/stub.ts";
import type { Executor } from "../executor.ts";
import { upstreamState, type UpstreamHost } from "./call.ts";
import { stopUpstream } from "./drive.ts";

const LOOK_FOR_RUNNER_MS = 3000;

export function upstreamExecutor(host: UpstreamHost, agent: HttpAgent): Executor {
  const { store, env } = host;
  return {
    async start({ id, turn }) {
      const reachable =
        agent.via === "gateway" || (await poolOf(env, agent.pool).beginRelay(id, agent.id, turn.lineage?.depth));
      store.transact(() => {
        if (findRun(store.db, id)?.phase !== "dispatched") return;
        if (!reachable) return store.effects.record("dispatch", id, store.now() + LOOK_FOR_RUNNER_MS);
        startAttempt(store, id, { runner_id: "gateway", offer: id, timeout_ms: turn.agent.timeout_ms });
        store.effects.record("drive", id);
      });
      return reachable;
    },
    nudge: ({ id }) => Promise.resolve(store.transact(() => store.effects.record("drive", id))),
    async withdraw(run) {
      await stopUpstream(host, run, agent);
    },
  };
}

/** A run that an upstream's callback may be for. */
export interface WaitingRun {
  id: string;
  agent: HttpAgent;
  limits: Limits;
}

/** `id` is a run's, or a session's if just one of its runs has been sent. */
export function waitingRun(db: Database, id: string): WaitingRun | undefined {
  const isSent = (run: Run): boolean => run.session?.key === id && upstreamState(db, run).sent === true;
  const [run, another] = id.startsWith("ses_") ? unfinishedRuns(db).filter(isSent) : [findRun(db, id)];
  if (another || run?.phase !== "started" || !run.turn.agent.upstream) return undefined;
  return { id: run.id, agent: run.turn.agent.upstream, limits: run.turn.limits };
}

/** Finds the run that an upstream's callback is for. */
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import type { Limits } from "#protocol/config/limits.ts";
import type { Context } from "../../context.ts";
import type { RunRecord } from "../../runs/record.ts";
import { findRun, unfinishedRuns } from "../../runs/store.ts";

export interface WaitingRun {
  id: string;
  agent: HttpAgent;
  limits: Limits;
}

function soleRunOf(context: Context, sessionKey: string): RunRecord | undefined {
  const sent = unfinishedRuns(context).filter((run) => run.session?.key === sessionKey && run.attempt?.upstream?.sent);
  return sent.length === 1 ? sent[0] : undefined;
}

export function waitingRun(context: Context, id: string): WaitingRun | undefined {
  const run = id.startsWith("ses_") ? soleRunOf(context, id) : findRun(context, id);
  if (run?.phase !== "started" || !run.agent.upstream) return undefined;
  return { id: run.id, agent: run.agent.upstream, limits: run.limits };
}

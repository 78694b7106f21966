/** A run as it is shown outside its conversation. */
import type { Receipt } from "#protocol/receipt.ts";
import type { Run } from "#protocol/run.ts";
import { infoOf, type StoredFile } from "../../artifacts/keys.ts";
import { API_LINK_MS, linkTo } from "../../artifacts/links.ts";
import type { Signer } from "../../directory/signer.ts";
import { describeDestination, type Destination } from "../../policy/destinations.ts";
import type { RunRecord } from "./record.ts";
import { statusOf } from "./transitions.ts";

/** A `Run` before its artifacts are given links. */
export interface RunView extends Omit<Run, "artifacts"> {
  artifacts: StoredFile[];
}

function times(run: RunRecord): Pick<Run, "created_at" | "started_at" | "ended_at"> {
  const iso = (at: number | undefined): string | undefined => (at === undefined ? at : new Date(at).toISOString());
  return {
    created_at: new Date(run.createdAt).toISOString(),
    started_at: iso(run.startedAt),
    ended_at: iso(run.endedAt),
  };
}

function errorOf(run: RunRecord): Run["error"] {
  const error = run.ending?.error;
  return error && { code: error.code, message: error.message, hint: error.hint };
}

export function viewOf(run: RunRecord, text: string): RunView {
  return {
    id: run.id,
    status: statusOf(run),
    agent: run.agent.id,
    identity: run.identity,
    session: run.sessionName ?? run.session?.name,
    text,
    error: errorOf(run),
    artifacts: run.ending?.artifacts ?? [],
    rejected_artifacts: run.ending?.rejectedArtifacts ?? [],
    usage: run.usage,
    selection_reason: run.selectionReason,
    metadata: run.metadata,
    ...times(run),
  };
}

export async function withLinks(view: RunView, signer: Signer, origin: string): Promise<Run> {
  const until = Date.now() + API_LINK_MS;
  const artifacts = view.artifacts.map(async (file) => ({
    ...infoOf(file),
    url: await linkTo(signer, origin, file, until),
  }));
  return { ...view, artifacts: await Promise.all(artifacts) };
}

export function destinationsOf(run: RunRecord): Destination[] {
  return run.chat ? [run.chat, ...run.deliver] : run.deliver;
}

export function receiptOf(run: RunRecord, approvals: Receipt["approvals"]): Receipt {
  return {
    run_id: run.id,
    status: statusOf(run),
    error: errorOf(run),
    identity: run.identity,
    source: run.source,
    agent: run.agent.id,
    config_version: run.configVersion,
    routing_rule: run.rule,
    runner: run.attempt?.runner,
    attempts: run.attempts,
    sandbox: run.ending?.sandbox,
    approvals,
    artifacts: (run.ending?.artifacts ?? []).map(infoOf),
    deliveries: destinationsOf(run).map((to, index) => ({
      to: describeDestination(to),
      state: run.deliveries[index] ?? "pending",
    })),
    ...times(run),
  };
}

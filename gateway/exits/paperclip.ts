/** Writes a finished run back to the Paperclip issue that asked for it: a comment, the cost, and the issue's status. */
import { linkTo, replyWithFiles } from "../artifacts/links.ts";
import type { Sender } from "../conversation/outbox/deliver.ts";
import type { OutboxMessage } from "../conversation/outbox/queue.ts";
import { findRun, textOf } from "../conversation/runs/store.ts";
import { viewOf } from "../conversation/runs/view.ts";
import type { Database } from "../durable/database.ts";
import type { Secrets } from "../env.ts";
import { JOINER } from "../markdown/dialects/plain.ts";
import type { CallbackDestination } from "../model/destination.ts";
import type { EndedRun, Run } from "../model/run.ts";
import type { Signer } from "../signer.ts";
import { sendCallback } from "./callback.ts";

export interface PaperclipIssue {
  companyId: string;
  agentId: string;
  issueId: string;
  /** Paperclip's run, not ours. */
  runId: string;
  /** Whether a run that succeeds marks the issue as done. */
  closes: boolean;
}

/** A callback whose `url` is a Paperclip server, and whose secret is its key. */
export interface PaperclipDestination extends CallbackDestination {
  paperclip: PaperclipIssue;
}

interface Write {
  method: "POST" | "PATCH";
  path: string;
  body: object;
}

async function commentOn(db: Database, signer: Signer, run: Run): Promise<string> {
  const view = viewOf(run, textOf(db, run.id, "reply"));
  const linked = view.artifacts.map(async (file) => ({ ...file, url: await linkTo(signer, run.turn.origin, file) }));
  const failure = view.error && `${view.agent} failed (${view.error.code}): ${view.error.message}`;
  const reply = replyWithFiles({ ...view, artifacts: await Promise.all(linked) });
  const comment = [failure, view.error?.hint, reply].filter(Boolean).join("\n\n") || "Finished with nothing to say.";
  // A mention would wake another of Paperclip's agents.
  return comment.replace(/(?<![\w/])@(?=\w)|agent(?=:\/\/)/g, `$&${JOINER}`);
}

function writesFor(run: EndedRun, comment: string, issue: PaperclipIssue): Write[] {
  const { companyId, agentId, issueId, runId, closes } = issue;
  const writes: Write[] = [{ method: "POST", path: `issues/${issueId}/comments`, body: { body: comment } }];
  if (run.usage) {
    const body = {
      agentId,
      issueId,
      heartbeatRunId: runId,
      provider: "sallyport",
      model: run.turn.model ?? run.turn.agent.model ?? run.turn.agent.id,
      inputTokens: run.usage.input_tokens,
      outputTokens: run.usage.output_tokens,
      costCents: Math.round((run.usage.cost_usd ?? 0) * 100),
      occurredAt: new Date(run.endedAt).toISOString(),
    };
    writes.push({ method: "POST", path: `companies/${companyId}/cost-events`, body });
  }
  // A failure changes no status: an agent may block an issue only on itself, which would wake it again.
  if (closes && !run.ending.error)
    writes.push({ method: "PATCH", path: `issues/${issueId}`, body: { status: "done" } });
  return writes;
}

export function paperclipSender(
  db: Database,
  secrets: Secrets,
  signer: Signer,
  message: OutboxMessage,
  to: PaperclipDestination,
): Sender {
  return {
    idempotent: false,
    async render() {
      const run = findRun(db, message.author.id ?? "");
      if (run?.phase !== "ended") throw new Error("The run is no longer kept.");
      return writesFor(run, await commentOn(db, signer, run), to.paperclip);
    },
    async send(part) {
      const { method, path, body } = part as Write;
      const key = secrets(to.secret_env);
      if (!key) return { kind: "failed", reason: `${to.secret_env} is not set on the gateway.` };
      const headers = {
        authorization: `Bearer ${key}`,
        "content-type": "application/json",
        "x-paperclip-run-id": to.paperclip.runId,
      };
      return sendCallback(`${to.url}/api/${path}`, { method, headers, body: JSON.stringify(body) });
    },
  };
}

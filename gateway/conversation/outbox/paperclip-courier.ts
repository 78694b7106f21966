/** Writes a finished run back to the Paperclip issue that asked for it: a comment, the cost, and the issue's status. */
import { replyWithFiles } from "../../api/openai/reply.ts";
import { linkTo } from "../../artifacts/links.ts";
import type { Signer } from "../../directory/signer.ts";
import { secretsOf } from "../../env.ts";
import { JOINER } from "../../markdown/dialects/plain.ts";
import type { CallbackDestination, PaperclipIssue } from "../../policy/destinations.ts";
import type { Context } from "../context.ts";
import type { RunRecord } from "../runs/record.ts";
import { findRun, textOf } from "../runs/store.ts";
import { viewOf } from "../runs/view.ts";
import { sendCallback } from "./callback-courier.ts";
import type { Courier } from "./courier.ts";
import type { Letter } from "./letters.ts";

interface Write {
  method: "POST" | "PATCH";
  path: string;
  body: object;
}

async function commentOn(context: Context, signer: Signer, run: RunRecord): Promise<string> {
  const view = viewOf(run, textOf(context, run.id, "reply"));
  const linked = view.artifacts.map(async (file) => ({ ...file, url: await linkTo(signer, run.origin, file) }));
  const failure = view.error && `${view.agent} failed (${view.error.code}): ${view.error.message}`;
  const reply = replyWithFiles({ ...view, artifacts: await Promise.all(linked) });
  const comment = [failure, view.error?.hint, reply].filter(Boolean).join("\n\n") || "Finished with nothing to say.";
  // A mention would wake another of Paperclip's agents.
  return comment.replace(/(?<![\w/])@(?=\w)|agent(?=:\/\/)/g, `$&${JOINER}`);
}

function writesFor(run: RunRecord, comment: string, issue: PaperclipIssue): Write[] {
  const { companyId, agentId, issueId, runId, closes } = issue;
  const writes: Write[] = [{ method: "POST", path: `issues/${issueId}/comments`, body: { body: comment } }];
  if (run.usage) {
    const body = {
      agentId,
      issueId,
      heartbeatRunId: runId,
      provider: "sallyport",
      model: run.model ?? run.agent.model ?? run.agent.id,
      inputTokens: run.usage.input_tokens,
      outputTokens: run.usage.output_tokens,
      costCents: Math.round((run.usage.cost_usd ?? 0) * 100),
      occurredAt: new Date(run.endedAt ?? run.createdAt).toISOString(),
    };
    writes.push({ method: "POST", path: `companies/${companyId}/cost-events`, body });
  }
  // A failure changes no status: an agent may block an issue only on itself, which would wake it again.
  if (closes && !run.ending?.error)
    writes.push({ method: "PATCH", path: `issues/${issueId}`, body: { status: "done" } });
  return writes;
}

export function paperclipCourier(
  context: Context,
  signer: Signer,
  letter: Letter,
  to: CallbackDestination,
  issue: PaperclipIssue,
): Courier {
  return {
    idempotent: false,
    async render() {
      const run = findRun(context, letter.author.id ?? "");
      if (!run) throw new Error("The run is no longer kept.");
      return writesFor(run, await commentOn(context, signer, run), issue);
    },
    async send(part) {
      const { method, path, body } = part as Write;
      const key = secretsOf(context.env)(to.secret_env);
      if (!key) return { kind: "failed", reason: `${to.secret_env} is not set on the gateway.` };
      const headers = {
        authorization: `Bearer ${key}`,
        "content-type": "application/json",
        "x-paperclip-run-id": issue.runId,
      };
      return sendCallback(`${to.url}/api/${path}`, { method, headers, body: JSON.stringify(body) });
    },
  };
}

/** With `require_approval`, a person sees what would leave for an upstream before any of it does. */
import { SallyportError } from "#protocol/errors.ts";
import { MAX_EVENT_CHARS } from "#protocol/events.ts";
import { answersFor, approvalsOf } from "../../approvals/store.ts";
import type { Context } from "../../context.ts";
import { appendFromUpstream } from "../../runs/attempts.ts";
import type { RunRecord } from "../../runs/record.ts";
import { promptFor } from "../../sessions/prompt.ts";

export const CONSENT_ID = "send";

/** Asks, if it has not yet. The answer drives the run again. */
export function consentToSend(context: Context, run: RunRecord): "given" | "awaited" | SallyportError {
  const answer = answersFor(context, run).find(({ id }) => id === CONSENT_ID);
  if (answer)
    return answer.allowed
      ? "given"
      : new SallyportError("forbidden", `Nothing was sent to ${run.agent.id}. ${answer.reason}`);
  if (approvalsOf(context, run).some(({ id }) => id === CONSENT_ID)) return "awaited";
  const files = run.files.map(
    ({ name, size, sha256 }) => `[File ${JSON.stringify(name)}, ${size} bytes, SHA-256 ${sha256}]`,
  );
  const subject = [promptFor(context, run), ...files].join("\n");
  if (subject.length > MAX_EVENT_CHARS) {
    return new SallyportError(
      "too_large",
      `An approver can be shown at most ${MAX_EVENT_CHARS} characters, so nothing was sent.`,
    );
  }
  const question = {
    type: "approval",
    state: "pending",
    id: CONSENT_ID,
    kind: "tool",
    title: `send to ${run.agent.id}`,
    subject,
  } as const;
  context.transact(() => appendFromUpstream(context, run.id, [question]));
  return "awaited";
}

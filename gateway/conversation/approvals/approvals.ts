/** Questions that a run puts to a person: may it reach this host, may it run this tool? No answer is a refusal. */
import { visible, type Decision } from "#protocol/approval.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { ApprovalRequest, EventOf } from "#protocol/events.ts";
import { randomHex } from "../../crypto.ts";
import { mayApprove, type Caller } from "#protocol/policy/caller.ts";
import { codeBlock, duration, inlineCode } from "../../text.ts";
import type { Context } from "../context.ts";
import { feedAudit } from "../ledger-feed.ts";
import { postNotice } from "../outbox/post.ts";
import { commitRun } from "../runs/lifecycle.ts";
import type { RunRecord } from "../runs/record.ts";
import { findRun } from "../runs/store.ts";
import { appendEvents } from "../runs/transcript.ts";
import { withWaiting } from "../runs/transitions.ts";
import { findSession, saveSession, type Session } from "../sessions/sessions.ts";
import { approvalEvent, approvalsOf, pendingApprovals, saveApproval, type ApprovalRecord } from "./store.ts";

const MAX_PENDING = 10;
const MAX_GRANT_CHARS = 200_000;

/** A grant holds for the sender whose turn asked, and for exactly this subject. */
function grantName(run: RunRecord, { kind, title, subject }: ApprovalRequest): string {
  return JSON.stringify([run.identity, kind, title, subject]);
}

function sessionOf(context: Context, run: RunRecord): Session | undefined {
  return run.session && findSession(context, run.session.key);
}

/** Gives whether the grant was kept. The oldest give way when the session's row would grow too large. */
function grantForSession(context: Context, run: RunRecord, approval: ApprovalRecord, by: string): boolean {
  const session = sessionOf(context, run);
  if (!session) return false;
  const name = grantName(run, approval);
  const grants = Object.entries({ ...session.grants, [name]: by });
  while (JSON.stringify(grants).length > MAX_GRANT_CHARS) grants.shift();
  saveSession(context, { ...session, grants: Object.fromEntries(grants) });
  return grants.length > 0;
}

function askInChat(context: Context, run: RunRecord, { code, kind, subject, title }: ApprovalRecord): void {
  const chat = run.chat ?? run.lineage?.chat;
  if (!chat) return;
  const wish = kind === "host" ? "to connect to" : `to use ${title ? inlineCode(visible(title)) : "a tool"}`;
  const buttons = [
    { label: "Allow", command: `!approve ${code}` },
    ...(run.session ? [{ label: "Allow for session", command: `!approve ${code} session` }] : []),
    { label: "Deny", command: `!deny ${code}` },
  ];
  const commands = buttons.map(({ command }) => inlineCode(command)).join(" or ");
  const markdown = [
    `${inlineCode(run.agent.id)} asks ${wish}:`,
    codeBlock(visible(subject)),
    `Answer ${commands} within ${duration(run.limits.approval_wait_ms)}.`,
  ].join("\n\n");
  postNotice(context, run, chat, markdown, { buttons });
}

/** Gives the event to record, or none if this attempt has asked it before. The caller commits the run. */
export function openApproval(context: Context, run: RunRecord, request: ApprovalRequest): EventOf<"approval">[] {
  const earlier = approvalsOf(context, run);
  if (earlier.some(({ id, attempt }) => id === request.id && attempt === run.attempts)) return [];
  const { id, kind, subject, title } = request;
  let code = randomHex(3);
  while (earlier.some((other) => other.code === code)) code = randomHex(3);
  const now = context.now();
  const times = { askedAt: now, expiresAt: now + run.limits.approval_wait_ms };
  const approval: ApprovalRecord = {
    id,
    kind,
    subject,
    title,
    code,
    runId: run.id,
    attempt: run.attempts,
    state: "pending",
    ...times,
  };

  const grantedBy = sessionOf(context, run)?.grants[grantName(run, request)];
  if (grantedBy) Object.assign(approval, { state: "allowed", scope: "session", by: grantedBy });
  else if (earlier.filter(({ state }) => state === "pending").length >= MAX_PENDING) approval.state = "denied";
  else {
    context.effects.recordBy("expire_approvals", run.id, approval.expiresAt);
    askInChat(context, run, approval);
  }
  saveApproval(context, approval);
  return [approvalEvent(approval)];
}

function settleApprovals(context: Context, run: RunRecord, settled: ApprovalRecord[]): void {
  for (const approval of settled) {
    saveApproval(context, approval);
    const { by = run.identity, state, kind, subject } = approval;
    feedAudit(context, { identity: by, action: `approval.${state}`, detail: `${kind}: ${subject}`, run_id: run.id });
  }
  appendEvents(context, run, settled.map(approvalEvent));
  commitRun(context, withWaiting(run, pendingApprovals(context, run).length > 0, context.now()));
  context.effects.record("nudge", run.id);
}

export function answerApproval(
  context: Context,
  caller: Caller,
  run: RunRecord,
  code: string,
  answer: Decision,
): ApprovalRecord {
  const approval = approvalsOf(context, run).find((candidate) => candidate.code === code);
  if (!approval) throw new SallyportError("not_found", "There is no such approval.");
  if (!mayApprove(caller, run.identity, run.agent)) {
    throw new SallyportError("forbidden", `Only an operator or an approver of ${run.agent.id} may answer this.`);
  }
  const state = answer.decision === "allow" ? "allowed" : "denied";
  if (approval.state === state && approval.by === caller.id) return approval;
  if (approval.state !== "pending") throw new SallyportError("conflict", `That request is already ${approval.state}.`);
  const lasts = state === "allowed" && answer.scope === "session" && grantForSession(context, run, approval, caller.id);
  const settled: ApprovalRecord = { ...approval, state, by: caller.id, scope: lasts ? "session" : "run" };
  settleApprovals(context, run, [settled]);
  return settled;
}

export function expireApprovals(context: Context, runId: string): number | undefined {
  return context.transact(() => {
    const run = findRun(context, runId);
    if (!run) return undefined;
    const pending = pendingApprovals(context, run);
    const due = pending.filter(({ expiresAt }) => expiresAt <= context.now());
    if (due.length > 0) {
      settleApprovals(
        context,
        run,
        due.map((approval) => ({ ...approval, state: "expired" })),
      );
      const codes = due.map(({ code }) => inlineCode(code)).join(", ");
      if (run.chat) postNotice(context, run, run.chat, `Nobody answered ${codes} in time, so it was refused.`);
    }
    return pending[due.length]?.expiresAt;
  });
}

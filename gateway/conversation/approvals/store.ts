import type { Approval } from "#protocol/approval.ts";
import type { ApprovalRequest, EventOf } from "#protocol/events.ts";
import type { ApprovalAnswer } from "#protocol/job.ts";
import { records } from "../../durable/database.ts";
import { clip } from "../../text.ts";
import type { Context } from "../context.ts";
import type { RunRecord } from "../runs/record.ts";

export interface ApprovalRecord extends ApprovalRequest, Pick<Approval, "code" | "state" | "scope" | "by"> {
  runId: string;
  attempt: number;
  askedAt: number;
  expiresAt: number;
}

export function saveApproval({ db }: Context, approval: ApprovalRecord): void {
  db.run("INSERT OR REPLACE INTO approvals VALUES (?, ?, ?)", approval.runId, approval.code, JSON.stringify(approval));
}

export function approvalsOf({ db }: Context, run: RunRecord): ApprovalRecord[] {
  return records(db, "SELECT record FROM approvals WHERE run_id = ? ORDER BY record ->> 'askedAt'", run.id);
}

export function pendingApprovals(context: Context, run: RunRecord): ApprovalRecord[] {
  return approvalsOf(context, run).filter(({ state }) => state === "pending");
}

export function shownApproval({
  code,
  runId,
  kind,
  subject,
  title,
  state,
  scope,
  by,
  expiresAt,
}: ApprovalRecord): Approval {
  return { code, run_id: runId, kind, subject, title, state, scope, by, expires_at: new Date(expiresAt).toISOString() };
}

/** The event that opens an approval has its whole subject. Those that close it need not repeat it all. */
export function approvalEvent({
  id,
  kind,
  subject,
  title,
  state,
  code,
  scope,
  by,
}: ApprovalRecord): EventOf<"approval"> {
  return {
    type: "approval",
    id,
    kind,
    subject: state === "pending" ? subject : clip(subject, 1000),
    title,
    state,
    code,
    scope,
    by,
  };
}

export function answersFor(context: Context, run: RunRecord): ApprovalAnswer[] {
  return approvalsOf(context, run)
    .filter(({ attempt, state }) => attempt === run.attempts && state !== "pending")
    .map(({ id, state, by }) => {
      if (state === "expired") return { id, allowed: false, reason: "Nobody approved it in time." };
      if (by === undefined) return { id, allowed: false, reason: "Too many approvals are waiting already." };
      return { id, allowed: state === "allowed", reason: `${state === "allowed" ? "Allowed" : "Denied"} by ${by}.` };
    });
}

/** For an attempt that is over. Gives the events that say so. */
export function closePendingApprovals(context: Context, run: RunRecord): EventOf<"approval">[] {
  return pendingApprovals(context, run).map((pending) => {
    const expired: ApprovalRecord = { ...pending, state: "expired" };
    saveApproval(context, expired);
    return approvalEvent(expired);
  });
}

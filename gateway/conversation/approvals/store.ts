import type { Approval } from "#protocol/approval.ts";
import type { ApprovalRequest, EventOf } from "#protocol/events.ts";
import type { ApprovalAnswer } from "#protocol/job.ts";
import { records, type Database } from "../../durable/database.ts";
import type { Run } from "../../model/run.ts";
import { shortened } from "../runs/events.ts";

export interface ApprovalRecord extends ApprovalRequest, Pick<Approval, "code" | "state" | "scope" | "by"> {
  runId: string;
  attempt: number;
  askedAt: number;
  expiresAt: number;
}

export function saveApproval(db: Database, approval: ApprovalRecord): void {
  db.run("INSERT OR REPLACE INTO approvals VALUES (?, ?, ?)", approval.runId, approval.code, JSON.stringify(approval));
}

export function approvalsOf(db: Database, run: Run): ApprovalRecord[] {
  return records(db, "SELECT record FROM approvals WHERE run_id = ? ORDER BY record ->> 'askedAt'", run.id);
}

export function pendingApprovals(db: Database, run: Run): ApprovalRecord[] {
  return approvalsOf(db, run).filter(({ state }) => state === "pending");
}

export function shownApproval(approval: ApprovalRecord): Approval {
  const { code, runId, kind, subject, title, state, scope, by, expiresAt } = approval;
  return { code, run_id: runId, kind, subject, title, state, scope, by, expires_at: new Date(expiresAt).toISOString() };
}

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
  const event = { type: "approval", id, kind, subject, title, state, code, scope, by } as const;
  return state === "pending" ? event : shortened(event);
}

export function answersFor(db: Database, run: Run): ApprovalAnswer[] {
  return approvalsOf(db, run)
    .filter(({ attempt, state }) => attempt === run.attempts && state !== "pending")
    .map(({ id, state, by }) => {
      if (state === "expired") return { id, allowed: false, reason: "Nobody approved it in time." };
      if (by === undefined) return { id, allowed: false, reason: "Too many approvals are waiting already." };
      return { id, allowed: state === "allowed", reason: `${state === "allowed" ? "Allowed" : "Denied"} by ${by}.` };
    });
}

export function expirePending(db: Database, run: Run): void {
  for (const pending of pendingApprovals(db, run)) saveApproval(db, { ...pending, state: "expired" });
}

/** Questions that a run puts to a person: may it reach this host, may it run this tool? No answer is a refusal. */
import { visible, type Decision } from "#protocol/approval.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { ApprovalRequest, EventOf } from "#protocol/events.ts";
import { mayApprove, type Caller } from "#protocol/policy/caller.ts";
import { randomHex } from "../../crypto.ts";
import type { Database } from "../../durable/database.ts";
import type { Run } from "../../model/run.ts";
import { codeBlock, inlineCode } from "../../text.ts";
import { duration } from "../../time.ts";
import { feedAudit } from "../ledger-feed.ts";
import { authorOf, postNotice } from "../outbox/queue.ts";
import { advance } from "../runs/advance.ts";
import { findRun } from "../runs/store.ts";
import type { ConversationStore } from "../schema.ts";
import { findSession, saveSession, type Session } from "../sessions/sessions.ts";
import { approvalEvent, approvalsOf, pendingApprovals, saveApproval, type ApprovalRecord } from "./store.ts";

const MAX_PENDING = 10;
const MAX_GRANT_CHARS = 200_000;

/** A grant holds for the sender whose turn asked, and for exactly this subject. */
function grantName(run: Run, { kind, title, subject }: ApprovalRequest): string {
  return JSON.stringify([run.turn.identity, kind, title, subject]);
}

function sessionOf(db: Database, run: Run): Session | undefined {
  return run.session && findSession(db, run.session.key);
}

/** Gives whether the grant was kept. The oldest give way when the session's row would grow too large. */
function grantForSession(db: Database, run: Run, approval: ApprovalRecord, by: string): boolean {
  const session = sessionOf(db, run);
  if (!session) return false;
  const name = grantName(run, approval);
  const grants = Object.entries({ ...session.grants, [name]: by });
  while (JSON.stringify(grants).length > MAX_GRANT_CHARS) grants.shift();
  saveSession(db, { ...session, grants: Object.fromEntries(grants) });
  return grants.length > 0;
}

function askInChat(store: ConversationStore, run: Run, { code, kind, subject, title }: ApprovalRecord): void {
  const chat = run.turn.chat ?? run.turn.lineage?.chat;
  if (!chat) return;
  const wish = kind === "host" ? "to connect to" : `to use ${title ? inlineCode(visible(title)) : "a tool"}`;
  const buttons = [
    { label: "Allow", command: `!approve ${code}` },
    ...(run.session ? [{ label: "Allow for session", command: `!approve ${code} session` }] : []),
    { label: "Deny", command: `!deny ${code}` },
  ];
  const commands = buttons.map(({ command }) => inlineCode(command)).join(" or ");
  const markdown = [
    `${inlineCode(run.turn.agent.id)} asks ${wish}:`,
    codeBlock(visible(subject)),
    `Answer ${commands} within ${duration(run.turn.limits.approval_wait_ms)}.`,
  ].join("\n\n");
  postNotice(store, authorOf(run), chat, markdown, { buttons });
}

/** Gives the event to record, or none if this attempt has asked it before. */
export function openApproval(store: ConversationStore, run: Run, request: ApprovalRequest): EventOf<"approval">[] {
  const earlier = approvalsOf(store.db, run);
  if (earlier.some(({ id, attempt }) => id === request.id && attempt === run.attempts)) return [];
  const { id, kind, subject, title } = request;
  let code = randomHex(3);
  while (earlier.some((other) => other.code === code)) code = randomHex(3);
  const now = store.now();
  const times = { askedAt: now, expiresAt: now + run.turn.limits.approval_wait_ms };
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

  const grantedBy = sessionOf(store.db, run)?.grants[grantName(run, request)];
  if (grantedBy) Object.assign(approval, { state: "allowed", scope: "session", by: grantedBy });
  else if (earlier.filter(({ state }) => state === "pending").length >= MAX_PENDING) approval.state = "denied";
  else {
    store.effects.recordBy("expire_approvals", run.id, approval.expiresAt);
    askInChat(store, run, approval);
  }
  saveApproval(store.db, approval);
  return [approvalEvent(approval)];
}

function settleApprovals(store: ConversationStore, run: Run, settled: ApprovalRecord[]): void {
  for (const approval of settled) {
    saveApproval(store.db, approval);
    const { by = run.turn.identity, state, kind, subject } = approval;
    feedAudit(store, { identity: by, action: `approval.${state}`, detail: `${kind}: ${subject}`, run_id: run.id });
  }
  advance(store, run, { type: "approvals_closed", events: settled.map(approvalEvent) });
}

export function answerApproval(
  store: ConversationStore,
  caller: Caller,
  run: Run,
  code: string,
  answer: Decision,
): ApprovalRecord {
  const approval = approvalsOf(store.db, run).find((candidate) => candidate.code === code);
  if (!approval) throw new SallyportError("not_found", "There is no such approval.");
  if (!mayApprove(caller, run.turn.identity, run.turn.agent)) {
    throw new SallyportError("forbidden", `Only an operator or an approver of ${run.turn.agent.id} may answer this.`);
  }
  const state = answer.decision === "allow" ? "allowed" : "denied";
  if (approval.state === state && approval.by === caller.id) return approval;
  if (approval.state !== "pending") throw new SallyportError("conflict", `That request is already ${approval.state}.`);
  const lasts =
    state === "allowed" && answer.scope === "session" && grantForSession(store.db, run, approval, caller.id);
  const settled: ApprovalRecord = { ...approval, state, by: caller.id, scope: lasts ? "session" : "run" };
  settleApprovals(store, run, [settled]);
  return settled;
}

export function expireOverdue(store: ConversationStore, runId: string): number | undefined {
  return store.transact(() => {
    const run = findRun(store.db, runId);
    if (!run) return undefined;
    const pending = pendingApprovals(store.db, run);
    const due = pending.filter(({ expiresAt }) => expiresAt <= store.now());
    if (due.length > 0) {
      settleApprovals(
        store,
        run,
        due.map((approval) => ({ ...approval, state: "expired" })),
      );
      const codes = due.map(({ code }) => inlineCode(code)).join(", ");
      if (run.turn.chat)
        postNotice(store, authorOf(run), run.turn.chat, `Nobody answered ${codes} in time, so it was refused.`);
    }
    return pending[due.length]?.expiresAt;
  });
}

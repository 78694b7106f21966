/** Keeps the ledger up to date, in batches and after the fact. A newer entry replaces an unsent older one. */
import type { SallyportError } from "#protocol/errors.ts";
import type { AuditRecord } from "#protocol/ledger.ts";
import { auditEntry, isAudited, type LedgerEntry } from "../ledger/entries.ts";
import { ledgerOf } from "../objects.ts";
import { clip } from "../text.ts";
import { pendingApprovals, shownApproval } from "./approvals/store.ts";
import type { Context } from "./context.ts";
import type { RunRecord } from "./runs/record.ts";
import { textOf } from "./runs/store.ts";
import { viewOf } from "./runs/view.ts";

const BATCH = 50;
const LISTED_TEXT_CHARS = 500;

/** A short run is over by then, and costs the ledger one entry instead of three. */
const GATHER_MS = 250;
/** Nothing happens soon to a turn behind another, and a burst of them should cost the ledger one call. */
const LINED_UP_MS = 5000;

export function feed(context: Context, entry: LedgerEntry, delayMs = 0): void {
  context.db.run("INSERT OR REPLACE INTO ledger_feed VALUES (?, ?)", entry.id, JSON.stringify(entry));
  context.effects.recordBy("feed_ledger", "", context.now() + delayMs);
}

export function feedAudit(context: Context, record: Omit<AuditRecord, "at">): void {
  feed(context, auditEntry(record, context.now()));
}

export function feedRefusal(context: Context, identity: string, refusal: SallyportError): void {
  if (isAudited(refusal)) feedAudit(context, { identity, action: `refused.${refusal.code}`, detail: refusal.message });
}

export function feedRun(context: Context, run: RunRecord): void {
  const waiting = run.waitingSince !== undefined;
  const over = run.phase === "ended";
  const entry: LedgerEntry = {
    kind: "run",
    id: run.id,
    view: viewOf(run, over ? clip(textOf(context, run.id, "reply"), LISTED_TEXT_CHARS) : ""),
    approvals: waiting ? pendingApprovals(context, run).map(shownApproval) : [],
    approvers: run.agent.approvers,
    admission: run.admission,
    forgetAt: over ? context.now() + run.limits.run_retention_ms : undefined,
    filesExpireAt: run.createdAt + run.limits.file_retention_ms,
  };
  feed(context, entry, waiting || over ? 0 : run.phase === "lined_up" ? LINED_UP_MS : GATHER_MS);
}

export async function feedLedger(context: Context): Promise<number | undefined> {
  const rows = context.db.all<{ key: string; record: string }>("SELECT key, record FROM ledger_feed LIMIT ?", BATCH);
  await ledgerOf(context.env).take(rows.map((row) => JSON.parse(row.record) as LedgerEntry));
  context.transact(() => {
    for (const row of rows) context.db.run("DELETE FROM ledger_feed WHERE key = ? AND record = ?", row.key, row.record);
  });
  return rows.length === BATCH ? context.now() : undefined;
}

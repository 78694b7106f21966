/** What conversations tell the ledger. An entry gives its subject's whole state, so taking it twice does no harm. */
import type { Approval } from "#protocol/approval.ts";
import type { FailedDelivery } from "#protocol/delivery.ts";
import type { SallyportError } from "#protocol/errors.ts";
import type { AuditRecord } from "#protocol/ledger.ts";
import { randomHex } from "../crypto.ts";
import type { RunView } from "../model/run.ts";
import { clip } from "../text.ts";
import { DAY_MS } from "../time.ts";

const AUDIT_RETENTION_MS = 400 * DAY_MS;

export interface RunEntry {
  kind: "run";
  id: string;
  /** With only the beginning of its text. */
  view: RunView;
  /** Those that are pending. */
  approvals: Approval[];
  approvers: string[];
  /** The key under which a budget admitted it. */
  admission: string | undefined;
  /** Set once the run has ended. */
  forgetAt: number | undefined;
  /** No file of this run expires earlier. */
  filesExpireAt: number;
}

export interface DeliveryEntry {
  kind: "delivery";
  id: string;
  /** Absent once it has been replayed. */
  delivery?: FailedDelivery;
  forgetAt: number;
}

export interface AuditEntry {
  kind: "audit";
  id: string;
  record: AuditRecord;
  forgetAt: number;
}

export type LedgerEntry = RunEntry | DeliveryEntry | AuditEntry;

export function auditEntry(record: Omit<AuditRecord, "at">, now: number): AuditEntry {
  const at = new Date(now).toISOString();
  return {
    kind: "audit",
    id: randomHex(8),
    record: { at, ...record, detail: clip(record.detail, 2000) },
    forgetAt: now + AUDIT_RETENTION_MS,
  };
}

/** Refusals by policy are recorded. Mere mistakes are not. */
export function isAudited(refusal: SallyportError): boolean {
  return refusal.status === 403 || refusal.status === 429;
}

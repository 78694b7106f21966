/** What conversations tell the ledger. An entry gives its subject's whole state, so taking it twice does no harm. */
import type { Approval } from "#protocol/approval.ts";
import type { FailedDelivery } from "#protocol/delivery.ts";
import type { RunView } from "../conversation/runs/view.ts";

export interface RunEntry {
  kind: "run";
  id: string;
  /** With only the beginning of its text. */
  view: RunView;
  /** Those that are pending. */
  approvals: Approval[];
  approvers: string[];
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

export type LedgerEntry = RunEntry | DeliveryEntry;

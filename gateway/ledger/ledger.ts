import { DurableObject } from "cloudflare:workers";
import type { ApprovalList } from "#protocol/approval.ts";
import type { ConversationSummary } from "#protocol/conversation.ts";
import type { FailedDelivery } from "#protocol/delivery.ts";
import type { AuditFilter, AuditRecord, SpendRow, SpendSplit } from "#protocol/ledger.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import { Bucket } from "../artifacts/bucket.ts";
import { sweepFiles } from "../artifacts/keys.ts";
import { remote, settle, type Settled } from "../durable/rpc.ts";
import { Store } from "../durable/store.ts";
import type { Env } from "../env.ts";
import type { Headroom } from "../model/budget.ts";
import type { ListedRunView } from "../model/run.ts";
import { countRun, countUpload, headroomUnder, type Admission } from "./admissions.ts";
import { searchAudit } from "./audit.ts";
import { backfill, type RunSource } from "./backfill.ts";
import { listConversations, type ConversationQuery } from "./conversations.ts";
import { recordAudit, type LedgerEntry } from "./entries.ts";
import { sweepRows } from "./expiry.ts";
import { pageOf, type Page, type PageRequest } from "./page.ts";
import { joinedPools, notePool } from "./pools.ts";
import { indexRuns, listApprovals, listRuns, type RunQuery } from "./runs.ts";
import { LEDGER_MIGRATIONS } from "./schema.ts";
import { listSpend, readTotals, type Totals } from "./spend.ts";
import { indexDelivery, listUndelivered, type ListedMessage } from "./undelivered.ts";

/** How long `take` waits, so that calls which arrive together share one commit. */
const GATHER_MS = 1;

/** What spans conversations. It is fed afterwards, so it may lag them by a moment, and only a run under a budget waits for it. */
export class Ledger extends DurableObject<Env> {
  readonly #store: Store<"sweep_rows" | "sweep_files" | "backfill"> = Store.of(this.ctx.storage, LEDGER_MIGRATIONS, {
    sweep_rows: () => this.#store.db.transaction(() => sweepRows(this.#store.db, this.#store.now())),
    sweep_files: () => sweepFiles(new Bucket(this.env), this.#store.now()),
    backfill: (_, failures) => backfill(this.#store, (key) => remote<RunSource>(this.env.CONVERSATION, key), failures),
  });
  /** The calls that wait for this go on in one turn of the event loop, which is one commit. */
  #gathering: Promise<void> | undefined;

  async take(entries: LedgerEntry[]): Settled<void> {
    const { db, effects } = this.#store;
    // News of queued runs comes in floods and holds nobody up. Other news may free a place under a budget, and never waits.
    if (entries.every((entry) => entry.kind === "run" && entry.view.status === "queued"))
      await (this.#gathering ??= scheduler.wait(GATHER_MS).finally(() => (this.#gathering = undefined)));
    return settle(() =>
      this.#store.transact(() => {
        indexRuns(
          db,
          entries.filter((entry) => entry.kind === "run"),
        );
        for (const entry of entries) {
          if (entry.kind === "delivery") indexDelivery(db, entry);
          if (entry.kind === "audit") recordAudit(db, entry);
        }
        if (entries.some((entry) => entry.kind === "run" && !entry.texts)) effects.record("backfill", "");
        const rowsDue = Math.min(...entries.map((entry) => entry.forgetAt ?? Infinity));
        const filesDue = Math.min(...entries.map((entry) => (entry.kind === "run" ? entry.filesExpireAt : Infinity)));
        if (rowsDue < Infinity) effects.recordBy("sweep_rows", "", rowsDue);
        if (filesDue < Infinity) effects.recordBy("sweep_files", "", filesDue);
      }),
    );
  }

  /** Throws if the upload would pass its sender's quota. */
  admitUpload(identity: string, bytes: number, quota: number, expiresAt: number): Settled<void> {
    const { db, effects } = this.#store;
    return settle(() =>
      this.#store.transact(() => {
        effects.recordBy("sweep_rows", "", countUpload(db, identity, bytes, quota, this.#store.now()));
        effects.recordBy("sweep_files", "", expiresAt);
      }),
    );
  }

  /** For a file that belongs to no run. */
  expectExpiry(at: number): Settled<void> {
    return settle(() => this.#store.transact(() => this.#store.effects.recordBy("sweep_files", "", at)));
  }

  /** A transaction starts what is due, such as the back-fill that a migration has just called for. */
  runs(caller: Caller, query: RunQuery): Settled<Page<ListedRunView>> {
    return settle(() => this.#store.transact(() => listRuns(this.#store.db, caller, query)));
  }

  conversations(caller: Caller, query: ConversationQuery): Settled<Page<ConversationSummary>> {
    return settle(() => this.#store.transact(() => listConversations(this.#store.db, caller, query)));
  }

  approvals(caller: Caller): Settled<ApprovalList["approvals"]> {
    return settle(() => listApprovals(this.#store.open().db, caller));
  }

  deliveries(page: PageRequest): Settled<Page<FailedDelivery>> {
    return settle(() => pageOf<FailedDelivery>(this.#store.open().db, "deliveries", [], page));
  }

  undelivered(page: PageRequest): Settled<Page<ListedMessage>> {
    return settle(() => listUndelivered(this.#store.open().db, page));
  }

  notePool(name: string): Settled<void> {
    return settle(() => this.#store.transact(() => notePool(this.#store.db, name, this.#store.now())));
  }

  pools(): Settled<string[]> {
    return settle(() => joinedPools(this.#store.open().db));
  }

  admit(admission: Admission): Settled<{ warnings: string[]; headroom: Headroom[] }> {
    const { db } = this.#store;
    return settle(() =>
      this.#store.transact(() => {
        const now = this.#store.now();
        return { warnings: countRun(db, admission, now), headroom: headroomUnder(db, admission.allowances, now) };
      }),
    );
  }

  spend(caller: Caller, days: number, by?: SpendSplit): Settled<SpendRow[]> {
    return settle(() => listSpend(this.#store.open().db, caller, days, this.#store.now(), by));
  }

  totals(): Settled<Totals> {
    return settle(() => readTotals(this.#store.open().db));
  }

  /** Released Workers call this. */
  audit(page: PageRequest): Settled<Page<AuditRecord>> {
    return this.searchAudit(page);
  }

  searchAudit(query: AuditFilter & PageRequest): Settled<Page<AuditRecord>> {
    return settle(() => searchAudit(this.#store.open().db, query));
  }

  override alarm(): void {
    this.#store.onAlarm();
  }
}

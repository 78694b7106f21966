/** Keeps the ledger up to date, in batches and after the fact. A newer entry replaces an unsent older one. */
import type { SallyportError } from "#protocol/errors.ts";
import type { AuditRecord } from "#protocol/ledger.ts";
import { payerOf } from "../admission/budgets.ts";
import type { Database } from "../durable/database.ts";
import type { Remote } from "../durable/rpc.ts";
import {
  auditEntry,
  isAudited,
  type LedgerEntry,
  type RunDetails,
  type RunEntry,
  type RunTexts,
} from "../ledger/entries.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Run } from "../model/run.ts";
import { clip, describeDestination } from "../text.ts";
import { pendingApprovals, shownApproval } from "./approvals/store.ts";
import { conversationIdOf } from "./ids.ts";
import { keptUntil, waitOf } from "./runs/rules.ts";
import { findRun, findRunWithTexts, type StoredRun } from "./runs/store.ts";
import { LISTED_TEXT_CHARS, repositoryOf, viewOf } from "./runs/view.ts";
import type { ConversationStore } from "./schema.ts";

/** The entries of one call share the pages of the ledger's indexes, so a large call is cheaper than several small ones. */
const BATCH_ENTRIES = 200;
const BATCH_CHARS = 1_000_000;
const SEARCHED_CHARS = 32_000;

/** A short run is over by then, and costs the ledger one entry instead of three. */
const GATHER_MS = 250;
/** Nothing happens soon to a turn behind another, and a burst of them should cost the ledger one call. */
const LINED_UP_MS = 5000;

type FeedRow = Record<"key" | "record", string>;

export function feed(store: ConversationStore, entry: LedgerEntry, delayMs = 0): void {
  store.db.run("INSERT OR REPLACE INTO ledger_feed VALUES (?, ?)", entry.id, JSON.stringify(entry));
  store.effects.recordBy("feed_ledger", "", store.now() + delayMs);
}

/** A record about a run also names the run's thread and pull request. */
export function feedAudit(store: ConversationStore, record: Omit<AuditRecord, "at">): void {
  const run = record.run_id === undefined ? undefined : findRun(store.db, record.run_id);
  const chat = run?.turn.chat ?? run?.turn.lineage?.chat;
  const thread = record.thread ?? (chat && describeDestination(chat));
  const pull_request = record.pull_request ?? (run?.phase === "ended" ? run.ending.pull_request?.url : undefined);
  feed(store, auditEntry({ ...record, thread, pull_request }, store.now()));
}

export function feedRefusal(store: ConversationStore, identity: string, refusal: SallyportError): void {
  if (isAudited(refusal)) feedAudit(store, { identity, action: `refused.${refusal.code}`, detail: refusal.message });
}

function detailsOf({ run, message, reply }: StoredRun): RunDetails & { texts: RunTexts } {
  return {
    texts: { message: clip(message, SEARCHED_CHARS), reply: run.phase === "ended" ? clip(reply, SEARCHED_CHARS) : "" },
    asked: clip(message, LISTED_TEXT_CHARS),
    source: run.turn.source,
    repo: repositoryOf(run),
  };
}

/** What the ledger's back-fill needs of these runs. Those that are no longer kept are left out. */
export function runDetails(db: Database, ids: string[]): (RunDetails & { id: string; conversation?: string })[] {
  return ids
    .flatMap((id) => findRunWithTexts(db, id) ?? [])
    .map((stored) => ({ id: stored.run.id, conversation: conversationIdOf(stored.run.turn), ...detailsOf(stored) }));
}

/**
 * Notes only that the run has changed: its entry is made as it is sent. The row holds a random mark in an entry's place,
 * which must change only if it is on its way, so that the row outlasts that sending.
 */
export function feedRun(store: ConversationStore, run: Run): void {
  store.db.run(
    `INSERT INTO ledger_feed VALUES (?, ?) ON CONFLICT DO UPDATE SET record = excluded.record WHERE ? OR record LIKE '{%'`,
    run.id,
    // No secret, and the secure source is many times slower.
    String(Math.random()),
    Number(store.effects.isUnderWay("feed_ledger", "")),
  );
  const isAwaited = run.phase === "ended" || waitOf(run) !== undefined;
  const delayMs = isAwaited ? 0 : "deadline" in run ? GATHER_MS : LINED_UP_MS;
  store.effects.recordBy("feed_ledger", "", store.now() + delayMs);
}

function entryOf(db: Database, stored: StoredRun): RunEntry & { texts: RunTexts } {
  const { run } = stored;
  const pending = waitOf(run) ? pendingApprovals(db, run) : [];
  const details = detailsOf(stored);
  return {
    kind: "run",
    id: run.id,
    view: viewOf(run, clip(details.texts.reply, LISTED_TEXT_CHARS)),
    ...details,
    ...(run.phase === "ended" && { payer: payerOf(run.turn) }),
    approvals: pending.map(shownApproval),
    // The oldest has the fewest, and they have a say in all the rest.
    speakers: pending[0]?.speakers,
    approvers: run.turn.agent.approvers,
    admission: run.budget?.key,
    forgetAt: run.phase === "ended" ? keptUntil(run) : undefined,
    filesExpireAt: run.createdAt + run.turn.limits.file_retention_ms,
  };
}

/** The entry that a row of the feed stands for, and about how long it is. A run that is no longer kept has none. */
function currentEntry(db: Database, { key, record }: FeedRow): { entry?: LedgerEntry; chars: number } {
  if (record.startsWith("{")) return { entry: JSON.parse(record) as LedgerEntry, chars: record.length };
  const stored = findRunWithTexts(db, key);
  if (!stored) return { chars: 0 };
  const entry = entryOf(db, stored);
  const { texts, approvals } = entry;
  return { entry, chars: stored.chars + texts.message.length + texts.reply.length + JSON.stringify(approvals).length };
}

/** Call before a run is deleted. If the ledger has yet to hear of its end, its spend must still be counted. */
export function keepForLedger(store: ConversationStore, run: Run): void {
  const { db } = store;
  const unsent = db.first("SELECT 1 FROM ledger_feed WHERE key = ?", run.id) ? findRunWithTexts(db, run.id) : undefined;
  if (unsent) feed(store, entryOf(db, unsent));
}

/** Gives the time at which to go on, if the feed holds more. */
export async function feedLedger(
  store: ConversationStore,
  ledger: Pick<Remote<Ledger>, "take">,
): Promise<number | undefined> {
  const { db } = store;
  const waiting = db.all<FeedRow>(`SELECT key, record FROM ledger_feed LIMIT ${BATCH_ENTRIES}`);
  const sent: FeedRow[] = [];
  const entries: LedgerEntry[] = [];
  let chars = 0;
  for (const row of waiting) {
    const current = currentEntry(db, row);
    sent.push(row);
    if (current.entry) entries.push(current.entry);
    chars += current.chars;
    if (chars >= BATCH_CHARS) break;
  }
  await ledger.take(entries);
  store.transact(() => {
    for (const row of sent) db.run("DELETE FROM ledger_feed WHERE key = ? AND record = ?", row.key, row.record);
  });
  return sent.length === BATCH_ENTRIES || chars >= BATCH_CHARS ? store.now() : undefined;
}

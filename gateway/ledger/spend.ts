/** What runs have used: by the UTC day on which they ended, and in all. */
import type { SpendRow, SpendSplit } from "#protocol/ledger.ts";
import { inTokenScope, readsEverything, type Caller } from "#protocol/policy/caller.ts";
import { lacksPrice, type RunStatus } from "#protocol/run.ts";
import type { Database } from "../durable/database.ts";
import type { Payer } from "../model/budget.ts";
import type { RunView } from "../model/run.ts";
import { DAY_MS } from "../time.ts";
import { payerValues } from "./payer.ts";

const KEPT_DAYS = 400;

const ADD_USAGE = `runs = runs + 1, input_tokens = input_tokens + excluded.input_tokens,
  output_tokens = output_tokens + excluded.output_tokens, cost_usd = cost_usd + excluded.cost_usd,
  run_ms = run_ms + excluded.run_ms`;

export function dayOf(at: number): string {
  return new Date(at).toISOString().slice(0, 10);
}

/** Call once for each run that has ended. */
export function addSpend(db: Database, view: RunView, payer: Payer = view, repo = ""): void {
  const { usage, started_at, ended_at } = view;
  if (!started_at || !ended_at) return;
  const endedAt = Date.parse(ended_at);
  db.run(
    `INSERT INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET ${ADD_USAGE},
       estimated_usd = estimated_usd + excluded.estimated_usd, unpriced_runs = unpriced_runs + excluded.unpriced_runs`,
    dayOf(endedAt),
    ...payerValues(payer),
    repo,
    usage?.input_tokens ?? 0,
    usage?.output_tokens ?? 0,
    usage?.cost_usd ?? 0,
    endedAt - Date.parse(started_at),
    (usage?.estimated && usage.cost_usd) || 0,
    Number(lacksPrice(usage)),
  );
  db.run("DELETE FROM spend WHERE day < ?", dayOf(endedAt - KEPT_DAYS * DAY_MS));
}

const SPLIT_COLUMNS = { channel: ["channel"], chat: ["channel", "chat"], repo: ["repo"] };
const SUMS = ["runs", "input_tokens", "output_tokens", "cost_usd", "run_ms"].map((name) => `sum(${name}) AS ${name}`);
const OPTIONAL_SUMS = ["estimated_usd", "unpriced_runs"].map((name) => `nullif(sum(${name}), 0) AS ${name}`);

export function listSpend(db: Database, caller: Caller, days: number, now: number, by?: SpendSplit): SpendRow[] {
  const keys = ["day", "identity", "agent", ...(by ? SPLIT_COLUMNS[by] : [])].join();
  return db
    .all<SpendRow>(
      `SELECT ${[keys, ...SUMS, ...OPTIONAL_SUMS].join()} FROM spend
       WHERE day > ? AND identity = coalesce(?, identity) GROUP BY ${keys} ORDER BY ${keys}`,
      dayOf(now - days * DAY_MS),
      readsEverything(caller) ? null : caller.id,
    )
    .filter(({ agent }) => inTokenScope(caller, agent))
    .map((row) => Object.fromEntries(Object.entries(row).filter(([, value]) => (value ?? "") !== "")) as SpendRow);
}

/** Sums over every run that has ended. They only grow, as a counter must, until their agent has long been unused. */
export interface RunTotals {
  agent: string;
  status: RunStatus;
  runs: number;
  input_tokens: number;
  output_tokens: number;
  cost_usd: number;
  run_ms: number;
}

export interface Totals {
  runs: RunTotals[];
  waitingRuns: number;
  failedDeliveries: number;
}

/** Call once for each run that has ended. */
export function addToTotals(db: Database, { agent, status, usage, started_at, ended_at }: RunView): void {
  db.run(
    `INSERT INTO totals VALUES (?, ?, 1, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET ${ADD_USAGE}, forget_at = excluded.forget_at`,
    agent,
    status,
    usage?.input_tokens ?? 0,
    usage?.output_tokens ?? 0,
    usage?.cost_usd ?? 0,
    started_at && ended_at ? Date.parse(ended_at) - Date.parse(started_at) : 0,
    Date.parse(ended_at ?? "") + KEPT_DAYS * DAY_MS,
  );
}

export function readTotals(db: Database): Totals {
  const count = (rows: string): number => db.first<{ n: number }>(`SELECT count(*) AS n FROM ${rows}`)?.n ?? 0;
  return {
    runs: db.all<RunTotals>("SELECT * FROM totals"),
    waitingRuns: count("runs WHERE forget_at IS NULL AND status = 'waiting'"),
    failedDeliveries: count("deliveries"),
  };
}

/** What runs have used: by the UTC day on which they ended, and in all. */
import type { SpendRow, SpendSplit } from "#protocol/ledger.ts";
import { inTokenScope, readsEverything, type Caller } from "#protocol/policy/caller.ts";
import { lacksPrice, type RunStatus } from "#protocol/run.ts";
import type { Database } from "../durable/database.ts";
import type { RunView } from "../model/run.ts";
import { DAY_MS } from "../time.ts";
import type { RunEntry } from "./entries.ts";
import { payerValues } from "./payer.ts";

const KEPT_DAYS = 400;

const ADD_USAGE = `runs = runs + excluded.runs, input_tokens = input_tokens + excluded.input_tokens,
  output_tokens = output_tokens + excluded.output_tokens, cost_usd = cost_usd + excluded.cost_usd,
  run_ms = run_ms + excluded.run_ms`;

export function dayOf(at: number): string {
  return new Date(at).toISOString().slice(0, 10);
}

/** What the counters need of a run that has ended. Each run must be given once only. */
type Counted = Pick<RunEntry, "view" | "payer" | "repo">;

/** The first amounts of both kinds of counter, in the order of their columns. */
function amountsOf({ usage, started_at, ended_at }: RunView): number[] {
  const ms = started_at && ended_at ? Date.parse(ended_at) - Date.parse(started_at) : 0;
  return [1, usage?.input_tokens ?? 0, usage?.output_tokens ?? 0, usage?.cost_usd ?? 0, ms];
}

function columnSums(rows: number[][]): number[] {
  return rows.reduce((sums, row) => sums.map((sum, column) => sum + (row[column] ?? 0)));
}

/** The runs of each counter, with its key, so that a batch writes a counter once. */
function byCounter(runs: Counted[], keyOf: (run: Counted) => string[]): [key: string[], views: RunView[]][] {
  const groups = Map.groupBy(runs, (run) => JSON.stringify(keyOf(run)));
  return [...groups].map(([key, own]) => [JSON.parse(key) as string[], own.map(({ view }) => view)]);
}

export function addSpend(db: Database, runs: Counted[]): void {
  const started = runs.filter(({ view }) => view.started_at && view.ended_at);
  const keyOf = ({ view, payer = view, repo = "" }: Counted): string[] => [
    dayOf(Date.parse(view.ended_at ?? "")),
    ...payerValues(payer),
    repo,
  ];
  const spendOf = (view: RunView): number[] => [
    ...amountsOf(view),
    (view.usage?.estimated && view.usage.cost_usd) || 0,
    Number(lacksPrice(view.usage)),
  ];
  for (const [key, views] of byCounter(started, keyOf)) {
    db.run(
      `INSERT INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET ${ADD_USAGE},
         estimated_usd = estimated_usd + excluded.estimated_usd, unpriced_runs = unpriced_runs + excluded.unpriced_runs`,
      ...key,
      ...columnSums(views.map(spendOf)),
    );
    db.run("DELETE FROM spend WHERE day < ?", dayOf(lastEnd(views) - KEPT_DAYS * DAY_MS));
  }
}

function lastEnd(views: RunView[]): number {
  return Math.max(...views.map(({ ended_at }) => Date.parse(ended_at ?? "")));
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

export function addToTotals(db: Database, runs: Counted[]): void {
  for (const [key, views] of byCounter(runs, ({ view }) => [view.agent, view.status])) {
    db.run(
      `INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET ${ADD_USAGE},
         forget_at = max(coalesce(forget_at, 0), excluded.forget_at)`,
      ...key,
      ...columnSums(views.map(amountsOf)),
      lastEnd(views) + KEPT_DAYS * DAY_MS,
    );
  }
}

export function readTotals(db: Database): Totals {
  const count = (rows: string): number => db.first<{ n: number }>(`SELECT count(*) AS n FROM ${rows}`)?.n ?? 0;
  return {
    runs: db.all<RunTotals>("SELECT * FROM totals"),
    waitingRuns: count("runs WHERE forget_at IS NULL AND status = 'waiting'"),
    failedDeliveries: count("deliveries"),
  };
}

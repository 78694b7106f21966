/** Sums over every run that has ended. They only grow, as a counter must, until their agent has long been unused. */
import type { RunStatus } from "#protocol/run.ts";
import type { Database } from "../durable/database.ts";
import type { RunView } from "../model/run.ts";
import { DAY_MS } from "../time.ts";
import { ADD_USAGE, KEPT_DAYS } from "./spend.ts";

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
    waitingRuns: count("runs WHERE status = 'waiting'"),
    failedDeliveries: count("deliveries"),
  };
}

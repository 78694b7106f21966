/** What runs have used, by the UTC day on which they ended. */
import type { SpendRow } from "#protocol/ledger.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import type { Database } from "../durable/database.ts";
import type { RunView } from "../model/run.ts";
import { DAY_MS } from "../time.ts";

export const KEPT_DAYS = 400;

export const ADD_USAGE = `runs = runs + 1, input_tokens = input_tokens + excluded.input_tokens,
  output_tokens = output_tokens + excluded.output_tokens, cost_usd = cost_usd + excluded.cost_usd,
  run_ms = run_ms + excluded.run_ms`;

export function dayOf(at: number): string {
  return new Date(at).toISOString().slice(0, 10);
}

/** Call once for each run that has ended. */
export function addSpend(db: Database, { identity, agent, usage, started_at, ended_at }: RunView): void {
  if (!started_at || !ended_at) return;
  const endedAt = Date.parse(ended_at);
  db.run(
    `INSERT INTO spend VALUES (?, ?, ?, 1, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET ${ADD_USAGE}`,
    dayOf(endedAt),
    identity,
    agent,
    usage?.input_tokens ?? 0,
    usage?.output_tokens ?? 0,
    usage?.cost_usd ?? 0,
    endedAt - Date.parse(started_at),
  );
  db.run("DELETE FROM spend WHERE day < ?", dayOf(endedAt - KEPT_DAYS * DAY_MS));
}

export function listSpend(db: Database, caller: Caller, days: number, now: number): SpendRow[] {
  const identity = caller.role === "operator" ? null : caller.id;
  return db
    .all<SpendRow>(
      "SELECT * FROM spend WHERE day > ? AND identity = coalesce(?, identity) ORDER BY day",
      dayOf(now - days * DAY_MS),
      identity,
    )
    .filter(({ agent }) => caller.agents?.includes(agent) ?? true);
}

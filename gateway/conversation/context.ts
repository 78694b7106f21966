import type { Deployment } from "../directory/deployment.ts";
import type { Database } from "../durable/database.ts";
import type { Effects } from "../durable/effects.ts";
import type { Env } from "../env.ts";
import type { Switchboard } from "./executors/upstream/switchboard.ts";

/** Each kind's subject is named beside its handler, in handlers.ts. */
export type EffectKind =
  | "close_album"
  | "prepare"
  | "dispatch"
  | "drive"
  | "nudge"
  | "withdraw"
  | "deadline"
  | "out_of_minutes"
  | "stop_children"
  | "expire_approvals"
  | "progress"
  | "deliver"
  | "feed_ledger"
  | "tidy_session"
  | "forget_session"
  | "forget_run"
  | "forget_delivery"
  | "forget_keys"
  | "erase";

/**
 * What the parts of a conversation work with. A function that takes it and is not async runs inside its caller's
 * transaction. An async one opens its own, and reads its state again after each await.
 */
export interface Context {
  readonly env: Env;
  readonly db: Database;
  readonly effects: Effects<EffectKind>;
  /** The calls to upstreams that are under way, by run. */
  readonly calls: Map<string, AbortController>;
  readonly switchboard: Switchboard;
  deployment(): Promise<Deployment>;
  now(): number;
  transact<Value>(work: () => Value): Value;
  /** Wakes those who follow the run, once the transaction is over. */
  changed(runId: string): void;
}

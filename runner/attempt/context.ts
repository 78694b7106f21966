import type { ErrorCode } from "#protocol/errors.ts";
import type { AgentEvent } from "#protocol/events.ts";
import type { Spool } from "../files/spool.ts";
import type { Transfer } from "../files/transfers.ts";
import type { LayerCache } from "../sessions/layer-cache.ts";

/** What every stage of an attempt is given: its job, and the ways to the gateway, the runner's disk and the transcript. */
export interface AttemptContext extends Transfer {
  spool: Spool;
  layerCache: LayerCache;
  emit(this: void, event: AgentEvent): void;
  /** Replaces the time limit. When it passes, `signal` aborts with this error. */
  limit(this: void, ms: number, code: ErrorCode, message: string): void;
}

/** Ends that somebody chose, where any other is a crash. `on_stop` says what becomes of the work. */
export function isStop({ code }: { code: string }): boolean {
  return code === "cancelled" || code === "timeout" || code === "over_budget";
}

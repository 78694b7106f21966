import type { AgentEvent } from "#protocol/events.ts";
import type { AgentContainer } from "../agents/agent-container.ts";
import type { Spool } from "../attempt/spool.ts";
import type { Transfer } from "../attempt/transfers.ts";

/** What the steps before and after an agent's turn are given. */
export interface Site {
  container: AgentContainer;
  transfer: Transfer;
  spool: Spool;
  emit(this: void, event: AgentEvent): void;
  /** Replaces the time limit. */
  limit(this: void, ms: number, message: string): void;
}

/** Tells the sender, beside the reply. */
export function notify({ emit }: Site, message: string): void {
  emit({ type: "status", message, notice: true });
}

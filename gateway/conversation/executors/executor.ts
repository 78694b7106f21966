import type { Context } from "../context.ts";
import type { RunRecord } from "../runs/record.ts";

/**
 * What carries a run out. It begins with `startAttempt` and reports with `takeReport`, whose directives tell it of
 * cancels and answers. Each method is an effect: it is repeated until it returns, so it must be safe to repeat.
 */
export interface Executor {
  /** The run is dispatched. Gives false if nothing can take it at the moment. */
  start(context: Context, run: RunRecord): Promise<boolean>;
  /** The started run has new directives. */
  nudge(context: Context, run: RunRecord): Promise<void>;
  /** The run has ended without the executor's word. */
  withdraw(context: Context, run: RunRecord): Promise<void>;
}

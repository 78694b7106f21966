/** Follows a run from a Worker, across restarts of its conversation. */
import { SallyportError } from "#protocol/errors.ts";
import type { NumberedEvent } from "#protocol/events.ts";
import type { RunView } from "../model/run.ts";
import { conversationOf } from "../objects/stub.ts";
import { backoffMs } from "../time.ts";
import { isStillAuthorised } from "./auth.ts";
import type { RequestContext } from "./router.ts";

const MAX_BREAKS = 5;

/**
 * Calls `onEvents` with each batch after `after`, and with an empty one every few seconds as a sign of life. Gives the
 * run once it has ended. When the client leaves, the runtime ends the request and this with it.
 */
export async function followRun(
  c: RequestContext,
  runId: string,
  after: number,
  onEvents: (events: NumberedEvent[]) => Promise<void>,
): Promise<RunView> {
  let seq = after;
  let breaks = 0;
  const listener = async (events: NumberedEvent[]): Promise<boolean> => {
    if (!(await isStillAuthorised(c))) return false;
    // A repeated call starts from the place where the first did.
    const fresh = events.filter((event) => event.seq > seq);
    seq = fresh.at(-1)?.seq ?? seq;
    breaks = 0;
    await onEvents(fresh);
    return true;
  };
  for (;;) {
    try {
      const run = await conversationOf(c.env, runId).follow(c.var.caller, runId, seq, listener);
      if (await isStillAuthorised(c)) return run;
      throw new SallyportError("unauthorized", "The token is no longer valid.");
    } catch (error) {
      if (error instanceof SallyportError || ++breaks > MAX_BREAKS) throw error;
      await scheduler.wait(backoffMs(breaks, 100));
    }
  }
}

export function waitForEnd(c: RequestContext, runId: string): Promise<RunView> {
  return followRun(c, runId, Infinity, () => Promise.resolve());
}

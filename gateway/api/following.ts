/** Follows a run from a Worker, across restarts of its conversation. */
import { SallyportError } from "#protocol/errors.ts";
import type { NumberedEvent } from "#protocol/events.ts";
import { MixedBuilds } from "../durable/builds.ts";
import type { RunView } from "../model/run.ts";
import { conversationOf } from "../objects/stub.ts";
import { backoffMs } from "../time.ts";
import { isStillAuthorised } from "./auth.ts";
import type { RequestContext } from "./router.ts";

const MAX_BREAKS = 5;

/** A Worker that an upgrade has left behind can no longer check the token. Only a request that is safe to repeat is told to. */
function cutOffByUpgrade(c: RequestContext, runId: string, error: MixedBuilds): Error {
  if (c.req.method === "GET" || c.req.header("idempotency-key")) return error;
  const hint = `Do not send it again. Read the run at /api/runs/${runId}.`;
  return new SallyportError("conflict", "The gateway was upgraded while this request waited. Its run goes on.", hint);
}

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
  /** The listener's latest check of the token. Its error would lose its class on the way through the conversation. */
  let check: Promise<boolean>;
  const listener = async (events: NumberedEvent[]): Promise<boolean> => {
    check = isStillAuthorised(c);
    if (!(await check.catch(() => false))) return false;
    // A repeated call starts from the place where the first did.
    const fresh = events.filter((event) => event.seq > seq);
    seq = fresh.at(-1)?.seq ?? seq;
    breaks = 0;
    await onEvents(fresh);
    return true;
  };
  for (;;) {
    check = Promise.resolve(true);
    try {
      const run = await conversationOf(c.env, runId).follow(c.get("caller"), runId, seq, listener);
      await check;
      if (await isStillAuthorised(c)) return run;
      throw new SallyportError("unauthorized", "The token is no longer valid.");
    } catch (error) {
      if (error instanceof MixedBuilds) throw cutOffByUpgrade(c, runId, error);
      if (error instanceof SallyportError || ++breaks > MAX_BREAKS) throw error;
      await scheduler.wait(backoffMs(breaks, 100));
    }
  }
}

export function waitForEnd(c: RequestContext, runId: string): Promise<RunView> {
  return followRun(c, runId, Infinity, () => Promise.resolve());
}

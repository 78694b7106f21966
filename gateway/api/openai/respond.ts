/**
 * Sends an answer whose run has started. From here on no failure may have a status that a client would try again,
 * since that would be a second run, and none may look like a short answer.
 */
import { EVENT_STREAM_HEADERS, keptOpen, type Write } from "../kept-open.ts";
import type { RequestContext } from "../router.ts";
import type { Answer, Finished } from "./answer.ts";
import { busyRefusal, failureOf } from "./errors.ts";

/** The only status that none of the common clients retries. */
const FAILED_RUN_STATUS = 400;

/** What the promise gives, or nothing if that takes longer. */
export function within<Value>(ms: number, promise: Promise<Value>): Promise<Value | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), ms);
    void promise.then(resolve, reject).then(() => clearTimeout(timer));
  });
}

/**
 * The headers wait for a while, so that most failures get a status. Then they go out as a 200, followed by white space,
 * which JSON allows. A failure after that is a body with `error` and no answer in it.
 */
export async function respondPlain(
  c: RequestContext,
  answer: Answer,
  bodyOf: (finished: Finished) => object,
): Promise<Response> {
  const ending = answer.finish().then(
    (finished) => ({ body: bodyOf(finished) }),
    (error: unknown) => ({ error }),
  );
  const waitMs = c.get("deployment").config.limits.header_wait_ms;
  // A model that has said "not now" gets its own status, however slowly the rest of its answer comes.
  const early = (await within(waitMs, ending)) ?? (answer.busy?.() && (await ending));
  if (early && "body" in early) return c.json(early.body);
  const busy = answer.busy?.();
  if (early && busy) return busyRefusal(early.error, busy, c);
  if (early) return c.json({ error: failureOf(early.error, c) }, FAILED_RUN_STATUS, { "x-should-retry": "false" });
  const headers = { "content-type": "application/json", "cache-control": "no-transform" };
  return keptOpen(c, headers, { filler: "\n", onLeave: () => answer.abandon() }, async (write) => {
    await write("\n");
    const late = await ending;
    await write(JSON.stringify("body" in late ? late.body : { error: failureOf(late.error, c) }));
  });
}

export function respondStreamed(
  c: RequestContext,
  answer: Answer,
  produce: (write: Write) => Promise<void>,
  emptyFrame = "",
): Response {
  const liveness = { filler: `: keep-alive\n\n${emptyFrame}`, onLeave: () => answer.abandon() };
  return keptOpen(c, EVENT_STREAM_HEADERS, liveness, produce);
}

/** A response body that is written slowly, and that shows signs of life so that no proxy or client gives up on it. */
import type { RequestContext } from "./router.ts";

const SIGN_OF_LIFE_MS = 10_000;

export type Write = (text: string) => Promise<void>;

export interface Liveness {
  /** Written every few seconds. */
  filler: string;
  /** Called once, if the client leaves before the end. */
  onLeave?: () => Promise<void>;
}

export const EVENT_STREAM_HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-cache, no-transform",
  "x-accel-buffering": "no",
};

export function keptOpen(
  c: RequestContext,
  headers: Record<string, string>,
  { filler, onLeave }: Liveness,
  produce: (write: Write) => Promise<void>,
): Response {
  const { readable, writable } = new IdentityTransformStream();
  const writer = writable.getWriter();
  const encoder = new TextEncoder();
  let leaving: Promise<void> | undefined;
  const leave = (): Promise<void> => (leaving ??= onLeave?.() ?? Promise.resolve());
  const write: Write = (text) => writer.write(encoder.encode(text)).catch(leave);
  const timer = setInterval(() => void write(filler), SIGN_OF_LIFE_MS);
  const produced = produce(write).finally(async () => {
    clearInterval(timer);
    await writer.close().catch(() => undefined);
  });
  // Without this, the work would be dropped with the connection, before `onLeave` could run.
  c.executionCtx.waitUntil(produced);
  // Compression would hold the small writes back.
  return c.body(readable, 200, { ...headers, "content-encoding": "identity" });
}

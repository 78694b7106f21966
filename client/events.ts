/** Follows a run's events across dropped connections and restarts of the gateway. */
import { EventSourceParserStream } from "eventsource-parser/stream";
import { SallyportError } from "#protocol/errors.ts";
import { isLastEvent, type NumberedEvent } from "#protocol/events.ts";

export interface EventOptions {
  /** The `seq` of the last event already seen. */
  after?: number;
  signal?: AbortSignal;
}

const RETRY_EVERY_MS = 500;
const MAX_FAILURES_IN_A_ROW = 120;

export async function* followEvents(
  open: (after: number) => Promise<Response>,
  isOver: () => Promise<boolean>,
  { after = 0, signal }: EventOptions,
): AsyncGenerator<NumberedEvent> {
  let connected = false;
  let wasOver = false;
  let failures = 0;
  while (true) {
    try {
      const { body } = await open(after);
      if (!body) return;
      connected = true;
      failures = 0;
      for await (const message of body
        .pipeThrough(new TextDecoderStream())
        .pipeThrough(new EventSourceParserStream())) {
        const event = JSON.parse(message.data) as NumberedEvent;
        after = event.seq;
        yield event;
        if (isLastEvent(event)) return;
      }
      // A run that had ended before this stream opened, and still sent no last event, had it at or before `after`.
      if (wasOver) return;
      wasOver = await isOver();
    } catch (error) {
      signal?.throwIfAborted();
      const refused = error instanceof SallyportError && error.status < 500;
      if (refused || !connected || ++failures > MAX_FAILURES_IN_A_ROW) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_EVERY_MS));
  }
}

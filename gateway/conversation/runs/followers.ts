/** Those who watch a run as it goes. They hold nothing that matters: after a restart they ask again. */
import type { NumberedEvent } from "#protocol/events.ts";
import type { Context } from "../context.ts";
import { findRun } from "./store.ts";
import { eventsAfter } from "./transcript.ts";

/** Also how soon a follower notices that its token has been revoked. */
const KEEP_ALIVE_MS = 5000;

/** Gets each batch of events, or an empty one as a sign of life. It answers whether to go on. */
export type Listener = (events: NumberedEvent[]) => Promise<boolean>;

export class Followers {
  readonly #waiting = new Map<string, Set<() => void>>();

  wake(runId: string): void {
    for (const resume of this.#waiting.get(runId) ?? []) resume();
  }

  /** Resolves true when the run changes, or false when it is time for a sign of life. */
  #nextChange(runId: string): Promise<boolean> {
    const waiting = this.#waiting.get(runId) ?? new Set();
    this.#waiting.set(runId, waiting);
    return new Promise((resolve) => {
      const leave = (changed: boolean): void => {
        clearTimeout(timer);
        waiting.delete(resume);
        if (waiting.size === 0) this.#waiting.delete(runId);
        resolve(changed);
      };
      const resume = (): void => leave(true);
      const timer = setTimeout(() => leave(false), KEEP_ALIVE_MS);
      waiting.add(resume);
    });
  }

  /** Returns when the run has ended or the listener has had enough. With `after` at Infinity, no events are read. */
  async follow(context: Context, runId: string, after: number, listener: Listener): Promise<void> {
    for (let seq = after; ;) {
      const events = seq === Infinity ? [] : eventsAfter(context, runId, seq);
      if (events.length === 0) {
        if ((findRun(context, runId)?.phase ?? "ended") === "ended") return;
        if (await this.#nextChange(runId)) continue;
      }
      seq = events.at(-1)?.seq ?? seq;
      if (!(await listener(events))) return;
    }
  }
}

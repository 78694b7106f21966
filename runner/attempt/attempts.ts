/** The offers that this runner is working on. */
import type { SallyportError } from "#protocol/errors.ts";
import type { Lease } from "../agents/lease.ts";
import { runAttempt } from "./attempt.ts";
import { type RunnerContext, Supervisor } from "./supervisor.ts";

interface Offer {
  run_id: string;
  offer: string;
  depth?: number;
}

const keyOf = ({ run_id, offer }: Offer): string => JSON.stringify([run_id, offer]);

export class Attempts {
  readonly #context: RunnerContext;
  /** A run that is tried again may be offered while its last attempt is still being cleared away. */
  readonly #active = new Map<string, { supervisor: Supervisor; depth?: number; done: Promise<void> }>();

  constructor(context: Omit<RunnerContext, "activeRuns">) {
    this.#context = { ...context, activeRuns: () => this.#active.size };
  }

  /** Each depth of delegation has slots of its own. */
  countAt(depth: number | undefined): number {
    return [...this.#active.values()].filter((active) => active.depth === depth).length;
  }

  runIds(): string[] {
    return [...new Set([...this.#active.values()].map(({ supervisor }) => supervisor.runId))];
  }

  has(offer: Offer): boolean {
    return this.#active.has(keyOf(offer));
  }

  /** The slot is free by the time that `onEnd` is called. */
  begin(offer: Offer, lease: Lease, onEnd: (finished: boolean) => void): void {
    const supervisor = new Supervisor(this.#context, offer.run_id, offer.offer, lease.blueprint);
    const done = runAttempt(supervisor, lease).then((finished) => {
      this.#active.delete(keyOf(offer));
      onEnd(finished);
    });
    this.#active.set(keyOf(offer), { supervisor, depth: offer.depth, done });
  }

  /** Every run, unless one is named. */
  nudge(runId?: string): void {
    for (const { supervisor } of this.#active.values()) if (!runId || supervisor.runId === runId) supervisor.nudge();
  }

  stop(reason: SallyportError): void {
    for (const { supervisor } of this.#active.values()) supervisor.shutDown(reason);
  }

  async done(): Promise<void> {
    await Promise.all([...this.#active.values()].map(({ done }) => done));
  }
}

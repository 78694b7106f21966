/** The containers of one agent that wait for their session's next turn. Each serves that session and no other. */
import type { Job, Outcome } from "#protocol/job.ts";
import type { AgentContainer } from "../agents/agent-container.ts";
import { sameOrigin } from "../workspace/checkout.ts";
import { recall, turnOf } from "./memory.ts";

interface Waiting {
  container: AgentContainer;
  /** The last turn that it served. */
  turn: string;
  stopWaiting(): void;
}

/** A job's container, from the offer to the outcome. */
export interface Lease {
  container: Promise<AgentContainer>;
  /** Once the job is known: that container, or a fresh one if it is not where the job's session now stands. */
  confirm(job: Job): Promise<AgentContainer>;
  /** Whether the container now waits for the next turn. If not, removing it is left to the caller. */
  keep(job: Job, container: AgentContainer, outcome: Outcome): boolean;
}

export function outlivesTurn(container: AgentContainer, job: Job): boolean {
  return container.blueprint.agent.lifetime === "session" && job.session !== undefined;
}

function isCurrent({ container, turn }: Waiting, session: string, job: Job): boolean {
  if (container.ended.aborted || job.session?.key !== session) return false;
  try {
    const memory = recall(job);
    return memory.turn === turn && (!job.workspace || sameOrigin(memory.checkout, job.workspace));
  } catch {
    return false;
  }
}

export class LiveSessions {
  /** By session, least recently used first. */
  readonly #waiting = new Map<string, Waiting>();
  readonly #onChange: () => void;
  #closed = false;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  get sessions(): string[] {
    return [...this.#waiting.keys()];
  }

  lease(session: string | undefined, takeFresh: () => Promise<AgentContainer>): Lease {
    const waiting = session === undefined ? undefined : this.#take(session);
    const container = waiting ? Promise.resolve(waiting.container) : takeFresh();
    return {
      container,
      confirm: async (job) => {
        if (!waiting || isCurrent(waiting, session ?? "", job)) return container;
        void waiting.container.remove();
        return takeFresh();
      },
      keep: (job, used, outcome) => this.#keep(job, used, outcome),
    };
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.sessions.map((session) => this.#discard(session)));
  }

  #keep(job: Job, container: AgentContainer, outcome: Outcome): boolean {
    if (this.#closed || outcome.error || !job.session || !outlivesTurn(container, job)) return false;
    const { key } = job.session;
    const { idle_ms, max_idle } = container.blueprint.agent;
    const discard = (): void => void this.#discard(key);
    discard();
    container.hasServed = true;
    const timer = setTimeout(discard, idle_ms);
    container.ended.addEventListener("abort", discard);
    const stopWaiting = (): void => {
      clearTimeout(timer);
      container.ended.removeEventListener("abort", discard);
    };
    this.#waiting.set(key, { container, turn: turnOf(job), stopWaiting });
    for (const oldest of this.sessions.slice(0, -max_idle)) void this.#discard(oldest);
    this.#onChange();
    return true;
  }

  #take(session: string): Waiting | undefined {
    const waiting = this.#waiting.get(session);
    waiting?.stopWaiting();
    if (this.#waiting.delete(session)) this.#onChange();
    return waiting;
  }

  async #discard(session: string): Promise<void> {
    await this.#take(session)?.container.remove();
  }
}

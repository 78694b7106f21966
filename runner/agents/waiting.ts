/**
 * The containers of one agent that wait for a session's next turn. Each serves that session and no other. It is the
 * last turn's own under `lifetime = "session"`, and otherwise a new one, on the disk that the last turn left.
 */
import type { AgentContainer } from "./agent-container.ts";

export interface Waiting {
  /** Undefined if it did not start. */
  container: Promise<AgentContainer | undefined>;
  /** The session's last turn. */
  turn: string;
}

export class WaitingContainers {
  /** By session, least recently used first. */
  readonly #waiting = new Map<string, Waiting & { timer: NodeJS.Timeout }>();
  readonly #limits: { idle_ms: number; max_idle: number };
  readonly #onChange: () => void;
  #closed = false;

  constructor(limits: { idle_ms: number; max_idle: number }, onChange: () => void) {
    this.#limits = limits;
    this.#onChange = onChange;
  }

  get sessions(): string[] {
    return [...this.#waiting.keys()];
  }

  /** Says whether it waits. Once the agent is closed, none does, and `start` is not called. */
  add(session: string, turn: string, start: () => Promise<AgentContainer>): boolean {
    if (this.#closed) return false;
    void this.discard(session);
    const discard = (): void => void this.discard(session, turn);
    const container = start().catch(() => undefined);
    void container.then((started) => started?.ended.addEventListener("abort", discard));
    this.#waiting.set(session, { container, turn, timer: setTimeout(discard, this.#limits.idle_ms) });
    for (const oldest of this.sessions.slice(0, -this.#limits.max_idle)) void this.discard(oldest);
    this.#onChange();
    return true;
  }

  take(session: string): Waiting | undefined {
    const waiting = this.#waiting.get(session);
    clearTimeout(waiting?.timer);
    if (this.#waiting.delete(session)) this.#onChange();
    return waiting;
  }

  /** With `turn`, only if the container waits after that turn. */
  async discard(session: string, turn?: string): Promise<void> {
    if (turn !== undefined && this.#waiting.get(session)?.turn !== turn) return;
    await (await this.take(session)?.container)?.remove();
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.sessions.map((session) => this.discard(session)));
  }
}

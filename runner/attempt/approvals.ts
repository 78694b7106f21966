/** Questions for a person: out as `approval` events, back in the gateway's directives. */
import { type AgentEvent, type ApprovalRequest, MAX_EVENT_CHARS } from "#protocol/events.ts";
import type { ApprovalAnswer } from "#protocol/job.ts";
import type { Clock } from "./clock.ts";

/** They pass the transcript's limit, and each stops the clock, so they need limits of their own. */
const MAX_PENDING = 16;
const MAX_ASKED = 1000;
const MAX_SUBJECT_CHARS_IN_ALL = 4 * 1024 * 1024;

export class Approvals {
  readonly #send: (event: AgentEvent) => void;
  readonly #clock: Clock;
  readonly #waitMs: number;
  readonly #pending = new Map<string, (answer: ApprovalAnswer) => void>();
  #asked = 0;
  #subjectChars = 0;
  #closed = false;

  /** `waitMs` outlasts the gateway's own expiry: it matters only if the gateway never comes back. */
  constructor(send: (event: AgentEvent) => void, clock: Clock, waitMs: number) {
    this.#send = send;
    this.#clock = clock;
    this.#waitMs = Math.min(waitMs, 2 ** 31 - 1);
  }

  async ask({ kind, subject, title }: Omit<ApprovalRequest, "id">): Promise<ApprovalAnswer> {
    const id = String(++this.#asked);
    const refusal = this.#whyNotAsk(subject);
    if (refusal) return { id, allowed: false, reason: refusal };
    const { promise, resolve } = Promise.withResolvers<ApprovalAnswer>();
    const expiry = setTimeout(resolve, this.#waitMs, { id, allowed: false, reason: "Nobody answered in time." });
    this.#pending.set(id, resolve);
    this.#subjectChars += subject.length;
    this.#send({ type: "approval", state: "pending", id, kind, subject, title: title?.slice(0, 1024) });
    try {
      return await this.#clock.pausedFor(promise);
    } finally {
      clearTimeout(expiry);
      this.#pending.delete(id);
    }
  }

  answer(answers: ApprovalAnswer[]): void {
    for (const answer of answers) this.#pending.get(answer.id)?.(answer);
  }

  close(): void {
    this.#closed = true;
    for (const [id, resolve] of this.#pending) resolve({ id, allowed: false, reason: "The run has ended." });
  }

  #whyNotAsk(subject: string): string | undefined {
    if (this.#closed) return "The run has ended.";
    // Clipping it would have a person allow what they were not shown.
    if (subject.length > MAX_EVENT_CHARS) return "The request is too long to show to a person.";
    if (this.#pending.size >= MAX_PENDING) return "Too many requests are waiting for an answer.";
    const spent = this.#asked > MAX_ASKED || this.#subjectChars > MAX_SUBJECT_CHARS_IN_ALL;
    return spent ? "This run has asked for too many approvals." : undefined;
  }
}

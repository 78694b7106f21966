/** Sends an attempt's events in order, one report at a time. What it holds in an outage is bounded by the transcript's limit. */
import { type AgentEvent, MAX_EVENT_CHARS } from "#protocol/events.ts";
import { type Directives, MAX_REPORT_BYTES, type Outcome, type Report } from "#protocol/job.ts";

/** Too short to notice, yet it lets a quick program's only words share a report with its outcome. */
const FIRST_WORDS_AFTER_MS = 15;
/** Each report is a commit at the gateway. So the more runs a runner has, the longer each gathers its events. */
const BATCH_MS = { perRun: 20, least: 100, most: 160 };
const MAX_REPORT_EVENTS = 1000;
const MAX_BATCH_BYTES = MAX_REPORT_BYTES * 0.75;

/** Somebody is waiting to hear of these. */
const AWAITED = new Set<AgentEvent["type"]>(["approval", "question", "message"]);

interface ReporterHooks {
  /** Rejects only when there is no point in another try. */
  send(report: Report): Promise<Directives>;
  /** How many runs the runner has now. */
  activeRuns(): number;
  onDirectives(directives: Directives): void;
  onFailure(error: unknown): void;
}

export const jsonBytes = (value: unknown): number => Buffer.byteLength(JSON.stringify(value));

export class Reporter {
  readonly #hooks: ReporterHooks;
  readonly #queue: AgentEvent[] = [];
  #seq = 0;
  #hasSpoken = false;
  #due = false;
  #timer: NodeJS.Timeout | undefined;
  #sending: Promise<void> | undefined;
  #finishing = false;
  #over = false;
  #confirmed = false;

  constructor(hooks: ReporterHooks) {
    this.#hooks = hooks;
  }

  add(event: AgentEvent): void {
    if (this.#finishing || this.#over) return;
    const last = this.#queue.at(-1);
    if (
      last &&
      "text" in last &&
      "text" in event &&
      last.type === event.type &&
      last.text.length + event.text.length <= MAX_EVENT_CHARS
    ) {
      this.#queue[this.#queue.length - 1] = { ...last, text: last.text + event.text };
    } else {
      this.#queue.push(event);
    }
    const firstWords = event.type === "text" && !this.#hasSpoken;
    this.#hasSpoken ||= firstWords;
    if (AWAITED.has(event.type)) return this.flush();
    if (firstWords) this.#clearTimer();
    this.#timer ??= setTimeout(() => this.flush(), firstWords ? FIRST_WORDS_AFTER_MS : this.#batchMs());
  }

  #batchMs(): number {
    const { perRun, least, most } = BATCH_MS;
    return Math.min(Math.max(perRun * this.#hooks.activeRuns(), least), most);
  }

  /** Sends a report that begins after now, even an empty one, and so learns the run's news. */
  flush(): void {
    this.#clearTimer();
    if (this.#finishing || this.#over) return;
    this.#due = true;
    this.#sending ??= this.#sendWhileDue();
  }

  /** Says whether the gateway has confirmed that the attempt is over. */
  async finish(outcome: Outcome): Promise<boolean> {
    this.#clearTimer();
    this.#finishing = true;
    await this.#sending;
    const room = MAX_REPORT_BYTES - jsonBytes({ ...outcome, text: "" });
    while (!this.#over) {
      const events = this.#takeBatch();
      const last = this.#queue.length === 0 && (events.length === 0 || jsonBytes(events) < room);
      const directives = await this.#send(events, last ? outcome : undefined);
      if (!directives) return false;
      if (last) return true;
    }
    return this.#confirmed;
  }

  async #sendWhileDue(): Promise<void> {
    while (this.#due && !this.#finishing && !this.#over) {
      const events = this.#takeBatch();
      this.#due = this.#queue.length > 0;
      await this.#send(events);
    }
    this.#sending = undefined;
  }

  #takeBatch(): AgentEvent[] {
    let count = 0;
    let bytes = 0;
    for (const event of this.#queue) {
      bytes += jsonBytes(event);
      if (count === MAX_REPORT_EVENTS || (count > 0 && bytes > MAX_BATCH_BYTES)) break;
      count++;
    }
    return this.#queue.splice(0, count);
  }

  async #send(events: AgentEvent[], outcome?: Outcome): Promise<Directives | undefined> {
    try {
      const directives = await this.#hooks.send({ seq: this.#seq, events, outcome });
      this.#seq += events.length;
      this.#confirmed = this.#over = directives.next === "over";
      this.#hooks.onDirectives(directives);
      return directives;
    } catch (error) {
      this.#over = true;
      this.#hooks.onFailure(error);
      return undefined;
    }
  }

  #clearTimer(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}

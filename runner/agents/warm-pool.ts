/** Things that are slow to start, started ahead of demand and handed out once. */

export interface Warmable {
  /** Aborts if it dies while it waits. */
  ended: AbortSignal;
  remove(): Promise<void>;
}

/** Long enough for a quick job to finish before a start competes with it for the CPU. */
const REFILL_AFTER_MS = 250;
const PUT_OFF_MS = 1000;
const REFILL_AFTER_DEATH_MS = 1000;
export const EXTRA_FOR_MS = 5 * 60_000;

interface Hooks<Item> {
  start(): Promise<Item>;
  onChange(): void;
  onFailure(error: unknown): void;
}

export class WarmPool<Item extends Warmable> {
  readonly #hooks: Hooks<Item>;
  readonly #ready = new Set<Item>();
  /** Those that nobody has claimed. */
  readonly #starting = new Set<Promise<Item>>();
  /** One for each item that is kept beyond the least, until its time is up. */
  readonly #extras = new Set<NodeJS.Timeout>();
  #least = 0;
  #most = 0;
  #refill: NodeJS.Timeout | undefined;

  constructor(hooks: Hooks<Item>) {
    this.#hooks = hooks;
  }

  get size(): number {
    return this.#ready.size;
  }

  get #target(): number {
    return this.#least + this.#extras.size;
  }

  /** Resolves when the least are ready, and rejects if one fails to start. Demand raises that, up to the most. */
  async keep(least: number, most = least): Promise<void> {
    this.#least = least;
    this.#most = most;
    if (this.#ready.size > this.#target) this.#trim();
    this.refill();
    await Promise.all(this.#starting);
  }

  take(): Promise<Item> {
    const [ready] = this.#ready;
    if (ready) {
      this.#ready.delete(ready);
      this.#hooks.onChange();
      this.#refillAfter(REFILL_AFTER_MS);
      return Promise.resolve(ready);
    }
    const [starting = this.#start()] = this.#starting;
    this.#starting.delete(starting);
    if (this.#target < this.#most) this.#keepExtra();
    this.refill();
    return starting;
  }

  /** The job that has just taken an item has heavy work to do first, with which a start would compete. */
  putOffRefill(): void {
    if (!this.#refill) return;
    clearTimeout(this.#refill);
    this.#refill = undefined;
    this.#refillAfter(PUT_OFF_MS);
  }

  refill(): void {
    while (this.#ready.size + this.#starting.size < this.#target) void this.#start();
  }

  /** Removes those that nobody has taken. */
  async empty(): Promise<void> {
    this.#least = this.#most = 0;
    for (const timer of this.#extras) clearTimeout(timer);
    this.#extras.clear();
    clearTimeout(this.#refill);
    this.#refill = undefined;
    const removals = [...this.#ready].map((item) => item.remove());
    const late = [...this.#starting].map(async (starting) => (await starting).remove());
    this.#ready.clear();
    this.#starting.clear();
    this.#hooks.onChange();
    await Promise.allSettled([...removals, ...late]);
  }

  #keepExtra(): void {
    const timer = setTimeout(() => {
      this.#extras.delete(timer);
      this.#trim();
    }, EXTRA_FOR_MS);
    this.#extras.add(timer);
  }

  #trim(): void {
    for (const surplus of [...this.#ready].slice(this.#target)) {
      this.#ready.delete(surplus);
      void surplus.remove();
    }
    this.#hooks.onChange();
  }

  #start(): Promise<Item> {
    const starting = this.#hooks.start();
    this.#starting.add(starting);
    starting.then(
      (item) => this.#starting.delete(starting) && this.#shelve(item),
      (error: unknown) => {
        this.#starting.delete(starting);
        this.#hooks.onFailure(error);
      },
    );
    return starting;
  }

  #shelve(item: Item): void {
    const discard = (): void => {
      if (!this.#ready.delete(item)) return;
      void item.remove();
      this.#hooks.onChange();
      this.#refillAfter(REFILL_AFTER_DEATH_MS);
    };
    this.#ready.add(item);
    this.#trim();
    if (item.ended.aborted) discard();
    else item.ended.addEventListener("abort", discard);
  }

  #refillAfter(ms: number): void {
    this.#refill ??= setTimeout(() => {
      this.#refill = undefined;
      this.refill();
    }, ms);
  }
}

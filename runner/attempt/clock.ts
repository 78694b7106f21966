/** A time limit that stands still while a person is being waited for. */
export class Clock {
  #remainingMs = 0;
  #since = 0;
  #pauses = 0;
  #onExpiry: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** Replaces the limit before it. */
  set(ms: number, onExpiry: () => void): void {
    this.clear();
    this.#remainingMs = Math.min(ms, 2 ** 31 - 1);
    this.#onExpiry = onExpiry;
    this.#run();
  }

  clear(): void {
    clearTimeout(this.#timer);
    this.#onExpiry = undefined;
  }

  async pausedFor<Result>(wait: Promise<Result>): Promise<Result> {
    if (this.#pauses++ === 0) {
      clearTimeout(this.#timer);
      this.#remainingMs -= performance.now() - this.#since;
    }
    try {
      return await wait;
    } finally {
      this.#pauses--;
      this.#run();
    }
  }

  #run(): void {
    if (this.#pauses > 0 || !this.#onExpiry) return;
    this.#since = performance.now();
    this.#timer = setTimeout(this.#onExpiry, Math.max(0, this.#remainingMs));
  }
}

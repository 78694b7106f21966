/** Lets a request wait until something in its object changes. It lives in memory, so a restart ends the wait. */
export class Changes {
  readonly #waiting = new Map<string, Set<() => void>>();

  /** Those who wait go on once the caller's transaction is over. */
  announce(subject: string): void {
    for (const resume of this.#waiting.get(subject) ?? []) resume();
  }

  /** Resolves true when the subject changes, or false after `withinMs`. */
  next(subject: string, withinMs: number): Promise<boolean> {
    const waiting = this.#waiting.get(subject) ?? new Set();
    this.#waiting.set(subject, waiting);
    return new Promise((resolve) => {
      const leave = (changed: boolean): void => {
        clearTimeout(timer);
        waiting.delete(resume);
        if (waiting.size === 0) this.#waiting.delete(subject);
        resolve(changed);
      };
      const resume = (): void => leave(true);
      const timer = setTimeout(() => leave(false), withinMs);
      waiting.add(resume);
    });
  }
}

const MAX_ENTRIES = 1000;

/** Remembers a platform's answers for a while. It holds values only: a promise may not cross requests. */
export class Memo<T> {
  readonly #entries = new Map<string, { value: T; until: number }>();
  readonly #lifetimeMs: number;

  constructor(lifetimeMs: number) {
    this.#lifetimeMs = lifetimeMs;
  }

  async get(key: string, load: () => Promise<T>): Promise<T> {
    const entry = this.#entries.get(key);
    if (entry && entry.until > Date.now()) return entry.value;
    const value = await load();
    if (this.#entries.size >= MAX_ENTRIES) this.#entries.clear();
    this.#entries.set(key, { value, until: Date.now() + this.#lifetimeMs });
    return value;
  }

  forget(key: string): void {
    this.#entries.delete(key);
  }
}

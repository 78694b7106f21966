const LATEST = 19;

/** What a long thread is cut down to. Its opening message usually says what the rest is about. */
export function openingAndLatest<T>(messages: T[]): T[] {
  return [...messages.slice(0, 1), ...messages.slice(1).slice(-LATEST)];
}

/** One JSON line per entry. Fields hold ids and reasons, never a secret or a user's text. */
export function log(level: "info" | "warn" | "error", msg: string, fields: Record<string, unknown> = {}): void {
  console[level](JSON.stringify({ level, time: Date.now(), msg, ...fields }));
}

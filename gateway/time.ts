export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** How long to wait after so many failures in a row. It doubles from `firstMs`, up to five minutes. */
export function backoffMs(failures: number, firstMs = 1000): number {
  return Math.min(firstMs * 2 ** failures, 5 * MINUTE_MS);
}

/** A length of time in words. */
export function duration(ms: number): string {
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

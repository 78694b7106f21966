/**
 * Passing bytes live outside V8's heap, and V8 lets tens of MiB of them die before it looks. Here they count against the
 * agent's memory, and every fresh page costs a fault.
 */
const COLLECT_EVERY_BYTES = 1024 * 1024;

let passed = 0;

export function notePassing({ length }: Buffer): void {
  if ((passed += length) < COLLECT_EVERY_BYTES) return;
  passed = 0;
  globalThis.gc?.({ type: "minor" });
}

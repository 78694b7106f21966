import type { Check } from "#protocol/diagnostics.ts";

export function ok(subject: string, message: string): Check {
  return { subject, status: "ok", message };
}

export function warning(subject: string, message: string, fix: string): Check {
  return { subject, status: "warning", message, fix };
}

export function error(subject: string, message: string, fix: string): Check {
  return { subject, status: "error", message, fix };
}

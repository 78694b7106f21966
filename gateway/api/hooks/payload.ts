/** Reads a webhook's payload: whether it is wanted, and what to tell the agent. */
import Mustache from "mustache";
import type { Filter } from "#protocol/config/hooks.ts";
import { SallyportError } from "#protocol/errors.ts";

/** GitHub sends a form with the JSON in `payload`, unless it is told otherwise. */
export function jsonTextOf(body: string): string {
  return body.startsWith("payload=") ? (new URLSearchParams(body).get("payload") ?? "") : body;
}

export function parsePayload(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new SallyportError("invalid_request", "The body is not JSON.");
  }
}

/** A list stands for each of its items. */
export function valuesAt(root: unknown, path: string): unknown[] {
  const step = (values: unknown[], key: string): unknown[] =>
    values.flatMap((value) =>
      typeof value === "object" && value !== null && Object.hasOwn(value, key) ? (value as Filter)[key] : [],
    );
  return path.split(".").reduce(step, [root]);
}

/** Every path must have one of the values given for it. */
export function passes(filter: Filter, payload: unknown, prefix = ""): boolean {
  return Object.entries(filter).every(([key, wanted]) => {
    if (typeof wanted === "object" && !Array.isArray(wanted)) return passes(wanted, payload, `${prefix}${key}.`);
    const found = valuesAt(payload, prefix + key);
    return [wanted].flat().some((value) => found.includes(value));
  });
}

/** Values go in as they are, and are never read as a template themselves. */
export function fill(template: string, payload: unknown): string {
  const escape = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
  return Mustache.render(template, payload, undefined, { escape });
}

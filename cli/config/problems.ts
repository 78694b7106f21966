import { closest, distance } from "fastest-levenshtein";
import { SallyportError } from "#protocol/errors.ts";

export type KeyPath = readonly PropertyKey[];
export type Table = Record<string, unknown>;

export interface Problem {
  path: KeyPath;
  /** What is wrong, and the fix. It quotes no value that could be a secret. */
  message: string;
}

export function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

export function valueAt(root: unknown, path: KeyPath): unknown {
  return path.reduce((value, key) => (value as Record<PropertyKey, unknown> | undefined)?.[key], root);
}

/** `agents[2].limits.cpus` */
export function keyName(path: KeyPath): string {
  return path.map((key, at) => (typeof key === "number" ? `[${key}]` : `${at > 0 ? "." : ""}${String(key)}`)).join("");
}

export function nearest(word: string, known: readonly string[]): string | undefined {
  if (known.length === 0) return undefined;
  const typed = word.slice(0, 64).toLowerCase();
  const best = closest(typed, known);
  if (distance(typed, best) <= 2) return best;
  return known.find((each) => each.startsWith(typed) || typed.startsWith(`${each}_`)) ?? best;
}

export function didYouMean(word: string, known: readonly string[]): string {
  const best = nearest(word, known);
  return best === undefined ? "" : ` Did you mean "${best}"?`;
}

export interface ReportedProblem {
  key: string;
  /** The id of the agent, identity or channel that the key belongs to. */
  of?: string;
  message: string;
}

export function describeProblem({ key, of, message }: ReportedProblem): string {
  return key ? `${key}${of ? ` (${of})` : ""}: ${message}` : message;
}

/** Everything that is wrong with one config file. */
export class ConfigError extends SallyportError {
  readonly file: string;
  readonly problems: ReportedProblem[];

  constructor(file: string, problems: Problem[], document?: Table) {
    const reported = problems.map(({ path, message }) => {
      const id = path.length > 1 ? valueAt(document, [...path.slice(0, 2), "id"]) : undefined;
      return { key: keyName(path), ...(typeof id === "string" && { of: id.trim() }), message };
    });
    const lines = reported.map((problem) => `  ${describeProblem(problem)}`);
    const count = problems.length === 1 ? "a problem" : `${problems.length} problems`;
    super("invalid_config", [`${file} has ${count}:`, ...lines].join("\n"), "");
    this.file = file;
    this.problems = reported;
  }
}

/** What a push would change, key by key. */
import { isDeepStrictEqual } from "node:util";
import { isTable } from "./problems.ts";

export interface Change {
  key: string;
  /** Absent for what is added. */
  before?: unknown;
  /** Absent for what is removed. */
  after?: unknown;
}

/** A list of tables is compared by id where each has one, else by position, as routing rules are. */
function entriesOf(value: unknown, key: string): Map<string, unknown> | undefined {
  if (isTable(value))
    return new Map(Object.entries(value).map(([name, inner]) => [key ? `${key}.${name}` : name, inner]));
  if (!Array.isArray(value) || key.includes(".") || !value.every(isTable)) return undefined;
  return new Map(value.map((item, at) => [typeof item.id === "string" ? `${key}.${item.id}` : `${key}[${at}]`, item]));
}

export function diff(before: unknown, after: unknown, key = ""): Change[] {
  if (isDeepStrictEqual(before, after)) return [];
  const [was, is] = [entriesOf(before, key), entriesOf(after, key)];
  if (!was || !is) return [{ key, before, after }];
  const keys = [...new Set([...was.keys(), ...is.keys()])];
  const changes = keys.flatMap((each) => diff(was.get(each), is.get(each), each));
  const reordered = changes.length === 0 && Array.isArray(before);
  return reordered ? [{ key, before: [...was.keys()], after: [...is.keys()] }] : changes;
}

export function describeChange({ key, before, after }: Change): string {
  if (before === undefined) return `+ ${key} = ${JSON.stringify(after)}`;
  if (after === undefined) return `- ${key}`;
  return `~ ${key}: ${JSON.stringify(before)} → ${JSON.stringify(after)}`;
}

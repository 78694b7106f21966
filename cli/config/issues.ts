/** Puts the schema's findings into the words of someone who edits TOML. */
import type { z } from "zod";
import { adviceForValue } from "./calciforge.ts";
import { didYouMean, valueAt, type KeyPath, type Problem } from "./problems.ts";

const TYPE_WORDS: Record<string, string> = {
  string: "text in quotes",
  number: "a number, without quotes",
  int: "a whole number",
  boolean: "true or false, without quotes",
  array: "a list in square brackets",
  object: "a table",
  record: "a table",
};

function oneOf(path: KeyPath, value: unknown, known: readonly unknown[]): string {
  const words = known.map(String);
  if (value === undefined) return `is missing. Set it to one of: ${words.join(", ")}.`;
  const advice = typeof value === "string" && adviceForValue(path, value);
  if (advice) return advice;
  const suggestion = typeof value === "string" && words.length > 1 ? didYouMean(value, words) : "";
  return `must be ${words.length > 1 ? "one of: " : ""}${words.join(", ")}.${suggestion}`;
}

function wording(issue: z.core.$ZodIssue, path: KeyPath, value: unknown): string {
  if (issue.code === "invalid_value") return oneOf(path, value, issue.values);
  if (issue.code === "invalid_union" && "options" in issue && issue.options) return oneOf(path, value, issue.options);
  if (value === undefined && issue.code !== "custom") return "is missing. Add it.";
  if (issue.code === "invalid_type") {
    const section = path.length === 1 && issue.expected === "array";
    if (section) return `must be a list: head each entry [[${String(path[0])}]], with double brackets.`;
    return `must be ${TYPE_WORDS[issue.expected] ?? issue.expected}.`;
  }
  if (issue.code === "too_small" && issue.origin !== "number" && issue.minimum === 1) return "must not be empty.";
  if (issue.code === "too_small" && issue.origin === "number") {
    return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}.`;
  }
  if (issue.code === "too_big" && issue.origin === "number") return `must be at most ${issue.maximum}.`;
  const { message } = issue.code === "invalid_key" ? (issue.issues[0] ?? issue) : issue;
  return message.endsWith(".") ? message : `${message}.`;
}

/** How far a value is from one branch of a union. The nearest, of the right type and with the fewest complaints, was meant. */
function distance(issues: z.core.$ZodIssue[]): number {
  const wrongType = issues.some(({ code, path }) => code === "invalid_type" && path.length === 0);
  return wrongType ? Number.MAX_SAFE_INTEGER : issues.length;
}

export function problemsOf(issues: z.core.$ZodIssue[], document: unknown, base: KeyPath = []): Problem[] {
  return issues.flatMap((issue) => {
    const path = [...base, ...issue.path];
    const branch = issue.code === "invalid_union" && issue.errors.toSorted((a, b) => distance(a) - distance(b))[0];
    if (branch) return problemsOf(branch, document, path);
    return [{ path, message: wording(issue, path, valueAt(document, path)) }];
  });
}

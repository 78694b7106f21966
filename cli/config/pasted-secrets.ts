import type { KeyPath, Problem } from "./problems.ts";

/** Many keys are also valid as a variable's name, which would then be pushed to the gateway and printed in warnings. */
function looksLikeSecret(name: string): boolean {
  return name.split("_").some((word) => word.length >= 20 && /[a-z]/.test(word) && /\d/.test(word));
}

export function pastedSecrets(value: unknown, path: KeyPath = []): Problem[] {
  if (
    typeof value === "string" &&
    String(path.at(-1)).endsWith("_env") &&
    /^\w+$/.test(value) &&
    looksLikeSecret(value)
  ) {
    return [{ path, message: "looks like the secret itself. Put that in .env, and give the variable's name here." }];
  }
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) =>
    pastedSecrets(inner, [...path, Array.isArray(value) ? +key : key]),
  );
}

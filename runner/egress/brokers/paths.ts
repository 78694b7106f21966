import { unescape } from "node:querystring";
import { Refusal } from "../refusal.ts";

const MAX_PATH_LENGTH = 2048;

/** `*` stands for text within one segment, and `**` for any text. */
function matches(pattern: string, method: string, path: string): boolean {
  const source = (pattern.startsWith("/") ? `${method} ${pattern}` : pattern).replace(/\*\*?|[^\w/]/g, (token) => {
    if (token === "**") return ".*";
    return token === "*" ? "[^/]+" : `\\${token}`;
  });
  return new RegExp(`^${source}$`).test(`${method} ${path}`);
}

/** Servers differ in how often they decode a path and what they take for a separator, so none may find a way up. */
function couldEscape(path: string): boolean {
  return /(^|[/\\])\.\.?($|[/\\;])|[\\?#\0]/.test(unescape(unescape(path)));
}

/** `target` is what follows the broker's base URL. */
export function checkPath(patterns: readonly string[] | undefined, method: string, target: string): void {
  const [path = ""] = target.split("?", 1);
  if (!path.startsWith("/") || path.length > MAX_PATH_LENGTH || couldEscape(path)) {
    throw new Refusal(400, "a broker takes a plain path, with no dot segments");
  }
  if (patterns && !patterns.some((pattern) => matches(pattern, method, path))) {
    throw new Refusal(403, `${method} ${path} is not among this broker's paths (${patterns.join(", ")})`);
  }
}

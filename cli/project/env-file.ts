import { existsSync } from "node:fs";
import { parseEnv } from "node:util";
import { ConfigError } from "../config/problems.ts";
import { readTextFile } from "../config/text-file.ts";
import type { Env } from "../host/secrets.ts";

const ASSIGNMENT = /^(?:export\s+)?[A-Za-z_]\w*\s*=\s*(.*)$/;

function valueMistake(value: string): string | undefined {
  if (/^[“”‘’]/.test(value)) return "the value has curly quotes. Type straight ones.";
  if (/^[^\s"'`#][^\s#]*#/.test(value)) return "the value would be cut short at its #. Put it in quotes.";
  return undefined;
}

/** The parser passes over lines that it cannot read, and a secret would be missing or cut without a word. */
function mistakes(text: string): string[] {
  const found: string[] = [];
  let open: { quote: string; line: number } | undefined;
  for (const [index, line] of text
    .split("\n")
    .map((each) => each.trim())
    .entries()) {
    if (open) {
      if (line.includes(open.quote)) open = undefined;
    } else if (line !== "" && !line.startsWith("#")) {
      const value = ASSIGNMENT.exec(line)?.[1];
      const mistake = value === undefined ? "write it as NAME=value." : valueMistake(value);
      if (mistake) found.push(`line ${index + 1}: ${mistake}`);
      const quote = value?.match(/^["'`]/)?.[0];
      if (quote && !value?.includes(quote, 1)) open = { quote, line: index + 1 };
    }
  }
  return open ? [...found, `line ${open.line}: the quote is never closed.`] : found;
}

export function readEnvFile(file: string): Env {
  if (!existsSync(file)) return {};
  const text = readTextFile(file).replaceAll(/\r\n?/g, "\n");
  const problems = mistakes(text).map((message) => ({ path: [], message }));
  if (problems.length > 0) throw new ConfigError(file, problems);
  return parseEnv(text);
}

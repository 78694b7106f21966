/**
 * Reads a `.env` file with dotenv. Given a whole file, dotenv passes over lines that it cannot read and looks for a
 * value on later lines. So it is given one entry at a time, and an entry that can be read two ways is refused.
 */
import { existsSync } from "node:fs";
import { parse } from "dotenv";
import { ConfigError } from "../config/problems.ts";
import { readTextFile } from "../config/text-file.ts";
import type { Env } from "../host/secrets.ts";

/** One line, or several while a quoted value lasts. Without `rest`, the line assigns nothing. */
const ENTRY =
  /(?:[^\S\n]*(?:export[^\S\n]+)?[A-Za-z_]\w*[^\S\n]*=(?:[^\S\n]*(?<quoted>"(?:\\[^]|[^"\\])*"|'[^']*'|`[^`]*`))?(?<rest>[^\n]*)|[^\n]*)\n/g;

function mistakeInQuoted(quoted: string, rest: string): string | undefined {
  if (!/^\s*(?:#|$)/.test(rest)) return "text follows the closing quote. Put the whole value in one pair of quotes.";
  if (quoted.startsWith('"') && /\\(?:[\\t$]|r(?!\\n))/.test(quoted)) {
    return "the backslash may or may not be an escape. In single quotes, a value stays as it is typed.";
  }
  return undefined;
}

function mistakeInBare(rest: string): string | undefined {
  const [value = "", comment] = rest.split("#");
  if (/^\s*["'`]/.test(value)) return "the quote is never closed.";
  if (/^\s*[“”‘’]/.test(value)) return "the value has curly quotes. Type straight ones.";
  if (comment !== undefined && !/\s$/.test(value)) return "the value would be cut short at its #. Put it in quotes.";
  if (/\p{Cf}/u.test(value)) return "the value holds an invisible character. Type it again, or put it in quotes.";
  return undefined;
}

/** It never repeats the entry, which may hold a secret. */
function mistakeIn(entry: string, quoted: string | undefined, rest: string | undefined): string | undefined {
  if (rest === undefined) return /^\s*(?:#|$)/.test(entry) ? undefined : "write it as NAME=value.";
  return quoted === undefined ? mistakeInBare(rest) : mistakeInQuoted(quoted, rest);
}

export function readEnvFile(file: string): Env {
  if (!existsSync(file)) return {};
  const text = `${readTextFile(file)}\n`.replaceAll(/\r\n?|[\u2028\u2029]/g, "\n");
  const env: Record<string, string> = {};
  const problems = [];
  let line = 1;
  for (const { 0: entry, groups: { quoted, rest } = {} } of text.matchAll(ENTRY)) {
    const mistake = mistakeIn(entry, quoted, rest);
    if (mistake) problems.push({ path: [], message: `line ${line}: ${mistake}` });
    for (const [name, value] of Object.entries(parse(entry))) {
      // dotenv finds the end of a value with an escaped quote in it, but leaves the backslash.
      env[name] = quoted?.startsWith('"') ? value.replaceAll('\\"', '"') : value;
    }
    line += entry.split("\n").length - 1;
  }
  if (problems.length > 0) throw new ConfigError(file, problems);
  return env;
}

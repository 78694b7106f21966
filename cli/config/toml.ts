import { parse, TomlError } from "smol-toml";
import { ConfigError, type Table } from "./problems.ts";

/** The usual causes, by what the faulty line holds. */
const CAUSES: [RegExp, string][] = [
  [/^```/, "Remove the Markdown fences around the text."],
  [/\r./, "Its lines end in CR alone: save it with LF or CRLF."],
  [/[“”‘’]/, "It has curly quotes: type straight ones."],
  [/[\u00a0\u200b\ufeff]/, "It has an invisible character, as text pasted from a page may: type its spaces again."],
  [/"[^"]*\\/, "For text with backslashes, use single quotes."],
  [/=\s*[^\s"'[{]/, "Text needs quotes; true and false are in lower case."],
];

/** Chat platforms' ids can pass 2^53. The faulty line is not quoted, since it may hold a pasted secret. */
export function parseToml(text: string, file: string): Table {
  try {
    // The parser keeps CRLF inside a string of several lines, where a shell would take the CR for part of a word.
    return parse(text.replaceAll("\r\n", "\n"), { integersAsBigInt: "asNeeded" });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const fault = error.message.split("\n")[0]?.replace("Invalid TOML document: ", "") ?? "";
    const line = text.split("\n")[error.line - 1] ?? "";
    const cause = fault.includes("redefine") ? undefined : CAUSES.find(([sign]) => sign.test(line))?.[1];
    const message = `line ${error.line}, column ${error.column}: ${fault}.${cause ? ` ${cause}` : ""}`;
    throw new ConfigError(file, [{ path: [], message }]);
  }
}

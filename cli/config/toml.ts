import { parse, TomlError } from "smol-toml";
import { ConfigError, type Table } from "./problems.ts";

/** Chat platforms' ids can pass 2^53. The faulty line is not quoted, since it may hold a pasted secret. */
export function parseToml(text: string, file: string): Table {
  try {
    return parse(text, { integersAsBigInt: "asNeeded" });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const cause = error.message.split("\n")[0]?.replace("Invalid TOML document: ", "");
    throw new ConfigError(file, [{ path: [], message: `line ${error.line}, column ${error.column}: ${cause}.` }]);
  }
}

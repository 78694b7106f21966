import { readFileSync } from "node:fs";
import { ConfigError } from "./problems.ts";

export function readTextFile(file: string): string {
  const bytes = readFileSync(file);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new ConfigError(file, [{ path: [], message: "it is not UTF-8 text. Save it again as UTF-8." }]);
  }
}

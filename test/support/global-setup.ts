import { execFileSync } from "node:child_process";
import path from "node:path";

/** Tests run the built Worker, shim and CLI, which must match the sources. */
export function setup() {
  execFileSync(process.execPath, [path.resolve(import.meta.dirname, "../../scripts/build.ts")], { stdio: "inherit" });
}

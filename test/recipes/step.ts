import { execFile } from "node:child_process";
import path from "node:path";
import { promisify } from "node:util";
import { PACKAGE_ROOT } from "#cli/host/package-root.ts";

export const recipeFile = (name: string) => path.join(PACKAGE_ROOT, "recipes", name);

/** One command of an orchestrator's script, with only the variables given. */
export async function step(script: string, command: string, env: Record<string, string>, input = "") {
  const running = promisify(execFile)(process.execPath, [recipeFile(script), command], { env });
  running.child.stdin!.on("error", () => {}).end(input);
  return JSON.parse((await running).stdout);
}

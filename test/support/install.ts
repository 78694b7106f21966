/** Outside programs, each installed once, at a pinned version, into the user's cache, by the user's own npm or pip. */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { promisify } from "node:util";

export interface Installable {
  from: "npm" | "pip";
  packages: readonly [string, ...string[]];
  bin: string;
}

const CACHE = path.join(process.env.XDG_CACHE_HOME ?? path.join(os.homedir(), ".cache"), "sallyport", "upstreams");

const run = (command: string, args: string[]) => promisify(execFile)(command, args, { maxBuffer: 2 ** 26 });

/** The path of the program's executable, after installing it if need be. */
export async function install({ from, packages, bin }: Installable): Promise<string> {
  const folder = path.join(CACHE, packages[0].replace(/^@/, "").replaceAll(/[@/]|==/g, "-"));
  const finished = path.join(folder, ".installed");
  if (!existsSync(finished)) {
    process.stderr.write(`Installing ${packages[0]} into ${folder}\n`);
    await rm(folder, { recursive: true, force: true });
    await mkdir(folder, { recursive: true });
    if (from === "npm") {
      await run("npm", ["install", "--prefix", folder, "--no-audit", "--no-fund", ...packages]);
    } else {
      await run("python3", ["-m", "venv", folder]);
      await run(path.join(folder, "bin/pip"), ["install", "--quiet", "--no-compile", ...packages]);
    }
    await writeFile(finished, "");
  }
  return path.join(folder, from === "npm" ? "node_modules/.bin" : "bin", bin);
}

/**
 * The real programs that this suite runs. Each is installed once, at a pinned version, into the user's cache, by the
 * user's own npm or pip. `node test/slow/upstreams/install.ts [NAME…]` installs ahead of a run.
 */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { promisify } from "node:util";

const PROGRAMS = {
  openclaw: { from: "npm", packages: ["openclaw@2026.9.6"], bin: "openclaw" },
  acpx: { from: "npm", packages: ["acpx@0.19.1"], bin: "acpx" },
  paperclip: { from: "npm", packages: ["paperclipai@2026.916.1"], bin: "paperclipai" },
  // The API server needs aiohttp, which Hermes leaves optional.
  hermes: { from: "pip", packages: ["hermes-agent==0.19.0", "aiohttp==3.13.*"], bin: "hermes" },
} as const;

export type ProgramName = keyof typeof PROGRAMS;

const CACHE = path.join(process.env.XDG_CACHE_HOME ?? path.join(os.homedir(), ".cache"), "sallyport", "upstreams");

const run = (command: string, args: string[]) => promisify(execFile)(command, args, { maxBuffer: 2 ** 26 });

/** The path of the program's executable, after installing it if need be. */
export async function installed(name: ProgramName): Promise<string> {
  const { from, packages, bin } = PROGRAMS[name];
  const folder = path.join(CACHE, packages[0].replace(/@|==/, "-"));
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

if (process.argv[1] === import.meta.filename) {
  const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PROGRAMS);
  for (const name of names) console.log(await installed(name as ProgramName));
}

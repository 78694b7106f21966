/** The runner's state folder. */
import { randomBytes } from "node:crypto";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";

/** The id outlives the process, so that a runner knows its own leftovers and can disown the runs that it lost. */
export async function openState(stateDir: string): Promise<{ id: string; spoolDir: string }> {
  const idFile = join(stateDir, "runner-id");
  const spoolDir = join(stateDir, "spool");
  await mkdir(stateDir, { recursive: true, mode: 0o700 });
  await rm(spoolDir, { recursive: true, force: true });
  const stored = (await readFile(idFile, { encoding: "utf8", flag: "a+" })).trim();
  if (stored) return { id: stored, spoolDir };
  const machine = /^[\w-]{1,32}/.exec(hostname().toLowerCase())?.[0] ?? "runner";
  const id = `${machine}-${randomBytes(4).toString("hex")}`;
  await writeFile(idFile, `${id}\n`);
  return { id, spoolDir };
}

/** The runner's state folder, which one runner uses at a time. */
import { randomBytes } from "node:crypto";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { type Control, openControl } from "./control.ts";

export interface State {
  id: string;
  spoolDir: string;
  /** Holds the folder until it is closed. */
  control: Control;
}

/** The id outlives the process, so that a runner knows its own leftovers and can disown the runs that it lost. */
async function idIn(stateDir: string): Promise<string> {
  const idFile = join(stateDir, "runner-id");
  const stored = (await readFile(idFile, { encoding: "utf8", flag: "a+" })).trim();
  if (stored) return stored;
  const machine = /^[\w-]{1,32}/.exec(hostname().toLowerCase())?.[0] ?? "runner";
  const id = `${machine}-${randomBytes(4).toString("hex")}`;
  await writeFile(idFile, `${id}\n`);
  return id;
}

export async function openState(stateDir: string): Promise<State> {
  await mkdir(stateDir, { recursive: true, mode: 0o700 });
  const control = await openControl(stateDir);
  try {
    const spoolDir = join(stateDir, "spool");
    await rm(spoolDir, { recursive: true, force: true });
    return { id: await idIn(stateDir), spoolDir, control };
  } catch (error) {
    await control.close();
    throw error;
  }
}

/** Two gateways on one data folder would each think that they alone own its conversations. */
import { readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { SallyportError } from "#protocol/errors.ts";
import { isListening } from "./ports.ts";

const OWNER_FILE = "owner";

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** A crash leaves the file behind, so it counts only while both its process and its port are there. */
export async function refuseIfInUse(dataDir: string): Promise<void> {
  const owner = await readFile(path.join(dataDir, OWNER_FILE), "utf8").catch(() => "");
  const [pid, port] = owner.split(" ").map(Number);
  if (!pid || !port || !isAlive(pid) || !(await isListening(port))) return;
  throw new SallyportError(
    "conflict",
    `A gateway (process ${pid}, port ${port}) is using ${path.dirname(dataDir)}.`,
    "Stop it first, or choose another folder with --state.",
  );
}

export function markInUse(dataDir: string, port: number): Promise<void> {
  return writeFile(path.join(dataDir, OWNER_FILE), `${process.pid} ${port}`);
}

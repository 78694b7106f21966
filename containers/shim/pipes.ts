/**
 * Real pipes for a child's stdio. Node would give it sockets, on which `echo hi > /dev/stderr` and `cat /dev/stdin`
 * fail, and has no call that makes a pipe. So a shell makes three, as here-documents, and they are opened through /proc.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { openSync } from "node:fs";
import { PATHS } from "#protocol/shim.ts";

export interface Pipe {
  read: number;
  write: number;
}
export type StdioPipes = Record<"stdin" | "stdout" | "stderr", Pipe>;

const HOLD_THREE_PIPES = "exec 3<<E 4<<E 5<<E\nE\nE\nE\necho ready; read -r done";

const LIBRARIES = `${PATHS.shim}/lib`;
/** The shim's own shell, which the image need not have. A script follows. */
export const SHELL = [`${LIBRARIES}/ld.so`, "--library-path", LIBRARIES, `${LIBRARIES}/sh`, "-c"] as const;

async function makePipes(): Promise<StdioPipes> {
  const [loader, ...args] = SHELL;
  const shell = spawn(loader, [...args, HOLD_THREE_PIPES], { env: {}, stdio: ["pipe", "pipe", "inherit"] });
  await once(shell, "spawn");
  await once(shell.stdout, "readable");
  try {
    const open = (descriptor: number): Pipe => {
      const path = `/proc/${shell.pid}/fd/${descriptor}`;
      return { read: openSync(path, "r"), write: openSync(path, "w") };
    };
    return { stdin: open(3), stdout: open(4), stderr: open(5) };
  } finally {
    shell.stdin.destroy();
    shell.stdout.destroy();
  }
}

/** The first set is made while the container is warm, off the job's path. */
const spare: Promise<StdioPipes>[] = [];

export async function stockPipes(): Promise<void> {
  spare.push(makePipes());
  await spare[0];
}

export function takePipes(): Promise<StdioPipes> {
  return spare.pop() ?? makePipes();
}

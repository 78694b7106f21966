/** An outside program on the host. It sees none of this environment, and has a folder of its own as its home. */
import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import type { Readable, Writable } from "node:stream";

export type Program = ChildProcessByStdio<Writable, Readable, null>;

export type Launch = <Value>(args: string[], use: (program: Program) => Promise<Value>) => Promise<Value>;

/** Every launch has the same home, so the program keeps its caches. It is killed, with its children, after `use`. */
export async function withLauncher<Value>(
  executable: string,
  variables: Record<string, string>,
  use: (launch: Launch) => Promise<Value>,
): Promise<Value> {
  const home = await mkdtemp(path.join(tmpdir(), "sallyport-bench-"));
  const env = { PATH: process.env.PATH, HOME: home, ...variables };
  const launch: Launch = async (args, useProgram) => {
    const program = spawn(executable, args, { cwd: home, env, detached: true, stdio: ["pipe", "pipe", "ignore"] });
    const exited = once(program, "exit");
    try {
      return await useProgram(program);
    } finally {
      if (program.pid && program.exitCode === null) process.kill(-program.pid, "SIGKILL");
      await exited;
    }
  };
  try {
    return await use(launch);
  } finally {
    await rm(home, { recursive: true, maxRetries: 3 });
  }
}

/**
 * A held process is a shell that waits for a line on descriptor 3, and then becomes its program. So the cost of forking
 * the shim is paid while the container is warm, and yet the program runs only for its job.
 */
import type { Duplex } from "node:stream";
import { SHELL } from "./pipes.ts";

/** The braces close the gate for the program, and give it back to the trap if the program cannot be run. */
const WAIT_THEN_EXEC = `unset PWD; read -r _ <&3 || exit; trap 'echo $? >&3' EXIT; { exec "$@"; } 3<&-`;
const NOT_FOUND = 127;

/** The shell would drop, change or obey any other variable. */
const PASSED_AS_IT_IS = /^(?!LD_|(IFS|LINENO|OLDPWD|OPTIND|PPID|PWD|_)$)[A-Za-z_]\w*$/;

/** Refuses a process that would not run just as it does with no shell before it. */
export function heldArgv(argv: string[], env: Record<string, string>): string[] {
  // The shell has a PATH of its own for want of one, and gives % in it a meaning.
  const isPlainPath = env.PATH !== undefined && !env.PATH.includes("%");
  if (!isPlainPath || !Object.keys(env).every((name) => PASSED_AS_IT_IS.test(name)))
    throw new Error("a shell would change its environment");
  return [...SHELL, WAIT_THEN_EXEC, "sh", ...argv];
}

/** Resolves when the program runs, or the shell has been killed. Rejects if it cannot run: the shell tells only whether it was found. */
export async function passedThrough(gate: Duplex): Promise<void> {
  let status = "";
  gate.on("data", (chunk: Buffer) => (status += chunk.toString())).on("error", () => {});
  await new Promise((resolve) => gate.once("close", resolve));
  if (status) throw new Error(Number(status) === NOT_FOUND ? "ENOENT" : "EACCES");
}

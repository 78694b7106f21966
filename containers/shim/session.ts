/** The shim holds no secret and no policy: it does what the runner asks, over stdio. */
import { Socket } from "node:net";
import { MAX_PAYLOAD_BYTES, Multiplexer } from "#multiplexer/multiplexer.ts";
import { PATHS } from "#protocol/shim.ts";
import { stockPipes } from "./pipes.ts";
import { serve } from "./serve.ts";

/** The container ends with the shim, so a runner that dies leaves nothing running. */
const exit = (): never => process.exit(0);

export function serveStdio(): void {
  // Anywhere else, `killAll` would end all of a user's processes.
  if (!process.execPath.startsWith(`${PATHS.shim}/`)) throw new Error("The shim runs only in a sandbox.");

  const stdout = new Socket({ fd: 1, readable: false, writable: true }).on("error", exit);
  const multiplexer = new Multiplexer(stdout, {
    onViolation: exit,
    onOpen: (channel, purpose) => void serve(channel, purpose),
  });
  const buffer = Buffer.allocUnsafe(2 * MAX_PAYLOAD_BYTES);
  function onRead(length: number): boolean {
    multiplexer.receive(buffer.subarray(0, length));
    return true;
  }
  const stdin = new Socket({ fd: 0, readable: true, onread: { buffer, callback: onRead } });
  stdin.on("end", exit).on("error", exit).resume();
  void stockPipes();
}

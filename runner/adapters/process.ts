/** What every adapter does with its process. */
import type { Readable } from "node:stream";
import { type Exit, SallyportError, type Turn } from "./adapter.ts";

/** Copies an output into the transcript, until it ends. */
export async function logOutput(output: Readable, emit: Turn<unknown>["emit"]): Promise<void> {
  for await (const text of output.setEncoding("utf8") as AsyncIterable<string>) emit({ type: "log", text });
}

export function requireCleanExit({ code, signal }: Exit): void {
  if (code === 0) return;
  const how = code === null ? `was ended by ${signal}` : `exited with status ${code}`;
  throw new SallyportError("exit_nonzero", `The agent ${how}.`, "Its error output is in the run's transcript.");
}

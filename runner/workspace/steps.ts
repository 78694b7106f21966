/** Runs a shell script of ours, or the operator's, in the container. */
import type { Readable } from "node:stream";
import type { Site } from "./site.ts";

const KEPT_CHARS = 2000;
const QUOTED_CHARS = 500;

export class StepFailure extends Error {}

interface Step {
  script: string;
  args?: string[];
  variables?: Record<string, string | undefined>;
  input?: string;
  /** Its stdout is for the transcript, not for the caller. */
  chatty?: boolean;
}

async function tailOf(output: Readable, onText?: (text: string) => void): Promise<string> {
  let tail = "";
  for await (const text of output.setEncoding("utf8") as AsyncIterable<string>) {
    onText?.(text);
    tail = (tail + text).slice(-KEPT_CHARS);
  }
  return tail;
}

/** Gives the lines of its stdout. A `StepFailure` has the last thing that it said. */
export async function runStep({ container, emit }: Site, step: Step): Promise<string[]> {
  const env = Object.fromEntries(Object.entries(step.variables ?? {}).map(([name, value]) => [name, value ?? ""]));
  const process = await container.sandbox.spawn({ argv: ["sh", "-c", step.script, "sh", ...(step.args ?? [])], env });
  process.stdin.end(step.input);
  const log = (text: string): void => emit({ type: "log", text });
  const [output, errors, { code, signal }] = await Promise.all([
    tailOf(process.stdout, step.chatty ? log : undefined),
    tailOf(process.stderr, log),
    process.exit,
  ]);
  if (code === 0) return output.split("\n");
  throw new StepFailure(errors.trim().slice(-QUOTED_CHARS) || `it ended with ${signal ?? `status ${code}`}`);
}

/** Programs that speak one JSON value per line. */
import type { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import type { Program, Turn } from "../api.ts";
import { exitError } from "./failure.ts";

/** Room for an image that a tool read. */
export const MAX_LINE_BYTES = 32 * 1024 * 1024;

/** Deeper JSON counts as plain text: it would parse, and then overflow the stack of whatever writes it out again. */
const MAX_NESTING = 200;

type Listener = Pick<Turn<unknown>, "process" | "emit">;

export async function* linesOf(chunks: AsyncIterable<string>, limit = MAX_LINE_BYTES): AsyncGenerator<string, void> {
  let line = "";
  for await (const chunk of chunks) {
    for (const [index, piece] of chunk.split("\n").entries()) {
      if (index > 0) {
        yield line;
        line = "";
      }
      line += piece;
      if (line.length > limit)
        throw new SallyportError("too_large", `The agent printed a line of over ${limit} bytes.`);
    }
  }
  if (line) yield line;
}

/** A process's output is read from where its last turn left off. */
const readers = new WeakMap<Program, AsyncGenerator<string, void>>();

function nestsWithin(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth > 0 && Object.values(value).every((inner) => nestsWithin(inner, depth - 1));
}

export function parseJson(line: string): unknown {
  try {
    const value: unknown = JSON.parse(line);
    return nestsWithin(value, MAX_NESTING) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** What fits the schema, until the output ends. Other JSON is passed over, and other text is logged. */
export async function* messages<Message>(turn: Listener, schema: z.ZodType<Message>): AsyncGenerator<Message> {
  const { process } = turn;
  const reader = readers.get(process) ?? linesOf(process.stdout.setEncoding("utf8"));
  readers.set(process, reader);
  for (let next = await reader.next(); !next.done; next = await reader.next()) {
    const value = parseJson(next.value);
    if (value === undefined && next.value.trim()) turn.emit({ type: "log", text: `${next.value}\n` });
    const message = schema.safeParse(value);
    if (message.success) yield message.data;
  }
}

export function send({ process }: Listener, message: object): void {
  process.stdin.write(`${JSON.stringify(message)}\n`);
}

/** For when the output has ended in the middle of a turn. */
export async function endedEarly({ process }: Listener): Promise<never> {
  throw exitError(await process.exit);
}

/** Parses to the members of a list that fit, so that one of a newer kind does not lose the rest. */
export function thoseThatFit<Item>(schema: z.ZodType<Item>): (list: unknown) => Item[] {
  return (list) => (Array.isArray(list) ? list.flatMap((item) => schema.safeParse(item).data ?? []) : []);
}

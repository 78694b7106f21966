import { SallyportError } from "#protocol/errors.ts";
import type { ChatRequest } from "../inbox/chat-turn.ts";

/** A `!command`. It is carried out as it arrives, ahead of any turns that wait. */
export interface Command {
  usage: string;
  summary: string;
  /** Gives the Markdown to answer with, or nothing where a run will answer. `rest` is all that follows the name. */
  run(request: ChatRequest, words: string[], rest: string): string | undefined;
}

export function misuse(command: Command): SallyportError {
  return new SallyportError("invalid_request", `Usage: \`${command.usage}\``);
}

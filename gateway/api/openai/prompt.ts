/** Makes one message for an agent out of the history that a client sends with every turn. */
import type { RequestFile } from "#protocol/run.ts";
import { isAgentCommand } from "../../conversation/sessions/sessions.ts";
import { invalid } from "./errors.ts";
import type { Message } from "./messages.ts";

export interface Prompt {
  /** The instructions, the earlier messages and the new turn, in that order. */
  message: string;
  files: RequestFile[];
  /** Where the earlier messages begin and end in `message`. */
  history: [number, number];
}

/** Every line is marked, so that no text can end its quote or speak in another role. */
export function quoted(role: string, text: string): string {
  return `[Earlier, from the ${role}]\n> ${text.replace(/\r\n|[\n\r\u2028\u2029]/g, "\n> ")}\n\n`;
}

function joined(messages: Message[]): string {
  return messages
    .map(({ text }) => text)
    .filter(Boolean)
    .join("\n\n");
}

/** `carried` is quoted history that the client did not send again. */
export function promptOf(messages: Message[], inSession: boolean, carried = ""): Prompt {
  const spoken = messages.filter(({ role }) => role !== "system");
  const turnAt = spoken.findLastIndex(({ role }) => role === "assistant") + 1;
  const fresh = spoken.slice(turnAt);
  const turn = joined(fresh);
  const files = (inSession ? fresh : spoken).flatMap((message) => message.files);
  if (!turn && fresh.every((message) => message.files.length === 0)) {
    throw invalid("The last message must be the user's, with some text or a file.");
  }
  // A session has had the rest already, and an agent knows its own /command only at the very start.
  if ((inSession && turnAt > 0) || isAgentCommand(turn)) return { message: turn, files, history: [0, 0] };
  const instructions = joined(messages.filter(({ role }) => role === "system"));
  const head = instructions && `${instructions}\n\n`;
  const earlier = spoken.slice(0, turnAt).filter(({ text }) => text);
  const history = carried + earlier.map(({ role, text }) => quoted(role, text)).join("");
  return { message: head + history + turn, files, history: [head.length, head.length + history.length] };
}

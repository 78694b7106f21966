/** Makes one message for an agent out of the history that a client sends with every turn. */
import type { RequestFile } from "#protocol/run.ts";
import { isAgentCommand } from "../../conversation/sessions/sessions.ts";
import { byteLength } from "../../text.ts";
import { invalid } from "./errors.ts";
import type { Message } from "./messages.ts";

const LEFT_OUT = "[Earlier messages were left out, for their length.]\n\n";

export interface Prompt {
  /** The instructions, the earlier messages and the new turn, in that order. */
  message: string;
  files: RequestFile[];
  /** Where the earlier messages begin and end in `message`. */
  history: [number, number];
  /** What `message` leaves out, as its session should know it already. */
  assumed?: { instructions: string; earlier: string[] };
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
  // An agent knows its own /command only at the very start.
  if (isAgentCommand(turn)) return { message: turn, files, history: [0, 0] };
  const instructions = joined(messages.filter(({ role }) => role === "system"));
  const head = instructions && `${instructions}\n\n`;
  const earlier = [carried, ...spoken.slice(0, turnAt).map(({ role, text }) => text && quoted(role, text))];
  if (inSession && turnAt > 0)
    return { message: turn, files, history: [0, 0], assumed: { instructions: head, earlier } };
  const history = earlier.join("");
  return { message: head + history + turn, files, history: [head.length, head.length + history.length] };
}

/**
 * For a session that turns out to be new. A long history must not refuse the turns of one that is not, so the oldest
 * messages give way to the limit.
 */
export function openingOf(assumed: Prompt["assumed"], limit: number): string | undefined {
  let room = limit - LEFT_OUT.length;
  if (!assumed || room < 0) return undefined;
  const fits = (text: string): boolean => (room -= byteLength(text)) >= 0;
  if (!fits(assumed.instructions)) return LEFT_OUT;
  const firstKept = assumed.earlier.findLastIndex((text) => !fits(text)) + 1;
  return assumed.instructions + (firstKept > 0 ? LEFT_OUT : "") + assumed.earlier.slice(firstKept).join("");
}

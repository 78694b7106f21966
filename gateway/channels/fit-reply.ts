/** Decides what a chat is shown of a reply: all of it in a few messages, or its opening and a file. */
import { isBlank, withoutEscapes } from "../markdown/visible.ts";
import { clip } from "../text.ts";
import type { Channel } from "./channel.ts";

const MAX_MESSAGES = 8;
const OPENING_CHARS = 1000;

export interface FittedReply {
  markdown: string;
  /** The whole reply must be attached as `reply.md`. */
  needsFile: boolean;
}

/** The result is at least one message, unless there was no text at all, as in a reply of files alone. */
export function fitReply(channel: Channel, reply: string): FittedReply {
  const whole = withoutEscapes(reply);
  if (reply !== "" && isBlank(whole)) return { markdown: "The reply had no text to show.", needsFile: false };
  const messagesFor = (markdown: string): number => channel.render({ markdown, attachments: [] }).length;
  if (whole.length <= channel.longReplyChars && messagesFor(whole) <= MAX_MESSAGES) {
    return { markdown: whole, needsFile: false };
  }
  for (let chars = OPENING_CHARS; ; chars >>= 1) {
    const markdown = `This is long, so the whole of it is in \`reply.md\`. It begins:\n\n${clip(whole, chars)}`;
    if (chars === 1 || messagesFor(markdown) === 1) return { markdown, needsFile: true };
  }
}

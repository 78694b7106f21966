import { log } from "../../log.ts";
import type { ChatDestination } from "../../policy/destinations.ts";
import type { Context } from "../context.ts";
import { newId } from "../ids.ts";
import { enqueueLetter, laneLength, laneOf, type Author, type Letter } from "./letters.ts";

/** Answers are bounded by the queue of turns. Notices are not, so they stop when a chat is this far behind. */
const MAX_BACKLOG = 200;

export type Content = Pick<Letter, "to" | "role"> &
  Partial<Pick<Letter, "slot" | "files" | "patch" | "buttons" | "parts">>;

export function post(context: Context, author: Author, content: Content, markdown: string): void {
  const { id, conversation, identity, origin, limits } = author;
  const letter: Letter = {
    id: newId("dlv", conversation),
    author: { id, conversation, identity, origin, limits },
    files: [],
    ...content,
    giveUpAt: context.now() + limits.delivery_retry_ms,
    done: 0,
    sending: false,
    tries: 0,
    notBefore: 0,
    state: "sent",
  };
  enqueueLetter(context, letter, markdown);
}

export function postNotice(
  context: Context,
  author: Author,
  to: ChatDestination,
  markdown: string,
  extras?: Pick<Content, "buttons" | "patch">,
): void {
  if (laneLength(context, laneOf({ to, id: "" })) < MAX_BACKLOG)
    post(context, author, { to, role: "notice", ...extras }, markdown);
  else log("warn", "notice dropped: the chat is too far behind", { channel: to.channel, identity: author.identity });
}

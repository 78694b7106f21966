/** Finds what an earlier response said. Its id holds its run's, so nothing else is stored for it. */
import { z } from "zod";
import { conversationOf } from "../../objects/stub.ts";
import type { RequestContext } from "../router.ts";
import { textMessage, type Message } from "./messages.ts";
import { quoted } from "./prompt.ts";

const spanSchema = z.tuple([z.int(), z.int()]).catch([0, 0]);

function runIdOf(id: string): string {
  return id.replace(/^(?:resp|msg)_/, "");
}

export async function referencedMessage(c: RequestContext, itemId: string): Promise<Message> {
  const { text } = await conversationOf(c.env, itemId).read(c.var.caller, runIdOf(itemId));
  return textMessage("assistant", text);
}

export interface Continuation {
  session: string | undefined;
  /** All that was said up to the end of that response, quoted. Instructions are not carried over. */
  history: string;
}

export async function continuation(c: RequestContext, responseId: string): Promise<Continuation> {
  const { run, message } = await conversationOf(c.env, responseId).exchange(c.var.caller, runIdOf(responseId));
  const [start, end] = spanSchema.parse(run.metadata?.history_span);
  const history = message.slice(start, end) + quoted("user", message.slice(end)) + quoted("assistant", run.text);
  return { session: run.session, history };
}

import type { ChatAddress, EarlierMessage } from "../channel.ts";
import { openingAndLatest } from "../earlier.ts";
import type { SlackApi } from "./api.ts";
import { readable } from "./inbound.ts";

const MAX_PAGES = 5;

interface Page {
  messages: { ts: string; user?: string; username?: string; text?: string }[];
  response_metadata: { next_cursor?: string };
}

/** The thread's first message, and the last ones before the mention. Slack lists only from the start. */
export async function earlierInThread(
  api: SlackApi,
  { chat, thread, context }: ChatAddress,
): Promise<EarlierMessage[]> {
  const latest = context?.ts;
  if (!thread || !latest || thread === latest) return [];
  // Every page repeats the thread's first message.
  const found = new Map<string, EarlierMessage>();
  let cursor: string | undefined;
  for (let page = 0; page < MAX_PAGES && (page === 0 || cursor); page++) {
    const answer = await api.call<Page>("conversations.replies", {
      channel: chat,
      ts: thread,
      latest,
      limit: 200,
      cursor,
    });
    for (const { ts, user, username, text } of answer.messages ?? []) {
      if (text && ts < latest) found.set(ts, { author: username ?? user ?? "a bot", text: readable(text) });
    }
    cursor = answer.response_metadata?.next_cursor;
  }
  return openingAndLatest([...found.values()]);
}

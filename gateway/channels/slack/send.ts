import { slack } from "../../markdown/dialects/chat.ts";
import { renderText } from "../../markdown/render.ts";
import { baseName, standIn } from "../attachments.ts";
import type { Attachment, ChatAddress, Reply, SendContext } from "../channel.ts";
import { bestEffort, failure, isRefusal, repeatable, request, statusError, unlessRefused } from "../http.ts";
import { type Part, partsOf, type TextPart } from "../parts.ts";
import { PLATFORM, type SlackApi } from "./api.ts";

/** What a section block holds. An edit takes little more. */
const MAX_TEXT = 3000;

function textParts(markdown: string): TextPart[] {
  return renderText(markdown, slack, MAX_TEXT).map((text) => ({ text }));
}

export function render(reply: Reply): Part[] {
  return partsOf(textParts(reply.markdown), reply);
}

export async function send(
  api: SlackApi,
  to: ChatAddress,
  part: Part,
  context: SendContext,
): Promise<string | undefined> {
  const { replaces } = context;
  const old = { channel: to.chat, ts: replaces };
  if (replaces && "text" in part) {
    // An edit keeps the old blocks unless it names none, and finds mentions unless told not to.
    const edit = { blocks: [], ...content(part), ...old, parse: "none" };
    if (await unlessRefused(repeatable(api.call("chat.update", edit)))) return replaces;
  }
  const id = "file" in part ? await sendFile(api, to, part.file, context) : await sendText(api, to, part);
  if (replaces) await bestEffort(api.call("chat.delete", old));
  return id;
}

function content({ text, buttons }: TextPart): object {
  if (!buttons) return { text };
  const elements = buttons.map(({ label, command }, index) => ({
    type: "button",
    action_id: `command-${index}`,
    text: { type: "plain_text", text: label },
    value: command,
  }));
  const section = { type: "section", text: { type: "mrkdwn", text, verbatim: true } };
  return { text, blocks: [section, { type: "actions", elements }] };
}

async function sendText(api: SlackApi, to: ChatAddress, part: TextPart): Promise<string | undefined> {
  const message = { ...content(part), thread_ts: to.thread, unfurl_links: false, unfurl_media: false };
  try {
    return (await api.call<{ ts: string }>("chat.postMessage", { ...message, channel: to.chat })).ts;
  } catch (error) {
    // A slash command works where the bot is no member. There, only the command's own URL reaches the chat.
    const url = to.context?.response_url;
    if (!url || !isRefusal(error) || !/not_in_channel|channel_not_found/.test(error.message)) throw error;
    await post(url, { json: { ...message, response_type: "in_channel", replace_original: false } });
    return undefined;
  }
}

async function sendFile(api: SlackApi, to: ChatAddress, file: Attachment, context: SendContext): Promise<undefined> {
  const bytes = await context.open(file.key);
  if (bytes && (await unlessRefused(upload(api, to, file, bytes)))) return;
  for (const part of textParts(standIn(file, bytes))) await sendText(api, to, part);
}

async function upload(api: SlackApi, to: ChatAddress, file: Attachment, body: Blob): Promise<object> {
  const title = baseName(file);
  const { upload_url: url, file_id: id } = await repeatable(
    api.call<{ upload_url: string; file_id: string }>("files.getUploadURLExternal", {
      filename: title,
      length: body.size,
    }),
  );
  if (!url) throw failure("Slack gave no address for the upload");
  await repeatable(post(url, { body, headers: { "content-type": "application/octet-stream" } }));
  return api.call("files.completeUploadExternal", {
    files: [{ id, title }],
    channel_id: to.chat,
    thread_ts: to.thread,
  });
}

async function post(url: string, call: Parameters<typeof request>[2]): Promise<void> {
  const response = await request(PLATFORM, url, call);
  await response.body?.cancel();
  if (!response.ok) throw statusError(PLATFORM, response);
}

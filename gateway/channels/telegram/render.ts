import { telegramHtml, withoutMentions } from "../../markdown/dialects/html.ts";
import { plain } from "../../markdown/dialects/plain.ts";
import { renderPieces } from "../../markdown/render.ts";
import { write } from "../../markdown/write.ts";
import type { Attachment, Reply } from "../channel.ts";

const MAX_TEXT = 4096;
/** Telegram ignores further entities without a word, and a link's target would be lost with them. */
const MAX_ENTITIES = 100;
const MAX_BUTTON_BYTES = 64;

export interface TextPart {
  html: string;
  /** Sent if Telegram refuses the HTML. */
  plain: string;
  buttons?: Reply["buttons"];
}

export type TelegramPart = TextPart | { file: Attachment };

export function textParts(markdown: string): TextPart[] {
  return renderPieces(
    markdown,
    (tree) => ({ html: write(tree, telegramHtml), plain: withoutMentions(write(tree, plain)) }),
    fits,
  ).filter((part) => part.plain.trim() !== "");
}

function fits(part: TextPart): boolean {
  if (part.plain.length > MAX_TEXT) return false;
  const shown = part.html.replace(/<[^>]*>/g, "").replace(/&\w+;/g, "&");
  return shown.length <= MAX_TEXT && part.html.split("</").length - 1 <= MAX_ENTITIES;
}

export function render({ markdown, attachments, buttons = [] }: Reply): TelegramPart[] {
  const texts = textParts(markdown);
  const last = texts.at(-1);
  const usable = buttons.filter(({ command }) => new TextEncoder().encode(command).length <= MAX_BUTTON_BYTES);
  if (last && usable.length > 0) last.buttons = usable;
  return [...texts, ...attachments.map((file) => ({ file }))];
}

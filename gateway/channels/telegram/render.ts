import { telegramHtml } from "../../markdown/dialects/html.ts";
import { plain, withoutMentions } from "../../markdown/dialects/plain.ts";
import { renderPieces } from "../../markdown/render.ts";
import { write } from "../../markdown/write.ts";
import type { Reply } from "../channel.ts";
import { type Buttons, type Part, partsOf } from "../parts.ts";

const MAX_TEXT = 4096;
/** Telegram ignores further entities without a word, and a link's target would be lost with them. */
const MAX_ENTITIES = 100;
const MAX_BUTTON_BYTES = 64;

export interface TextPart {
  html: string;
  /** Sent if Telegram refuses the HTML. */
  plain: string;
  buttons?: Buttons;
}

export type TelegramPart = Part<TextPart>;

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

export function render(reply: Reply): TelegramPart[] {
  const buttons = reply.buttons?.filter(({ command }) => new TextEncoder().encode(command).length <= MAX_BUTTON_BYTES);
  return partsOf(textParts(reply.markdown), { ...reply, buttons });
}

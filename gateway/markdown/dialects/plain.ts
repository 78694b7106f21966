/** Text with no markup, and the pieces that the other dialects share. */
import { spelledOutLink } from "../tree.ts";
import type { Dialect } from "../write.ts";

/** Invisible. Put inside a mention or a marker, it keeps a platform from seeing one. */
export const JOINER = "\u2060";

/** Breaks every `@name` for a platform that would notify its owner. Addresses such as `a@b.example` stay whole. */
export function withoutMentions(text: string): string {
  return text.replace(/(?<![A-Za-z0-9])@(?!\u2060)/g, `@${JOINER}`);
}

/** For platforms whose code blocks end at the next three backticks. */
export function fenceProof(code: string): string {
  return code.replace(/`(?=``)/g, `\`${JOINER}`);
}

export function quoteLines(inner: string): string {
  return `> ${inner.replaceAll("\n", "\n> ")}`;
}

/** Ten digits start no item in Markdown, and its code would be read as prose. */
const MAX_ITEM_NUMBER = 999_999_999;

/** An item that holds `codeOpener` is not indented, as the spaces would become part of its code. */
export function listWith(bullet: string, codeOpener?: string): Dialect["list"] {
  return (items, start) =>
    items
      .map((item, index) => {
        const marker = start === undefined ? `${bullet} ` : `${Math.min(start + index, MAX_ITEM_NUMBER)}. `;
        if (codeOpener && item.includes(codeOpener)) return marker + item;
        return marker + item.replaceAll("\n", `\n${" ".repeat(marker.length)}`);
      })
      .join("\n");
}

const unchanged = (text: string): string => text;

export const plain: Dialect = {
  text: unchanged,
  inlineCode: unchanged,
  code: unchanged,
  strong: unchanged,
  emphasis: unchanged,
  delete: (inner) => `~${inner}~`,
  link: (url, label) => spelledOutLink(label ?? "", url),
  heading: unchanged,
  quote: quoteLines,
  list: listWith("-"),
  rule: "---",
};

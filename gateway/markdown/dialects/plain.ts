/** Text with no markup, and the pieces that the other dialects share. */
import { spelledOutLink } from "../tree.ts";
import type { Dialect } from "../write.ts";

/** Invisible. Put inside a mention or a marker, it keeps a platform from seeing one. */
export const JOINER = "\u2060";

export function quoteLines(inner: string): string {
  return `> ${inner.replaceAll("\n", "\n> ")}`;
}

export function listWith(bullet: string): Dialect["list"] {
  return (items, start) =>
    items
      .map((item, index) => {
        const marker = start === undefined ? `${bullet} ` : `${start + index}. `;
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

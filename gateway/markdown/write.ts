/** Walks a tree and spells each node in a platform's markup. */
import { type Node, type Parent, tableAsCode, textOf } from "./tree.ts";

/** `text`, `inlineCode`, `code` and `link`'s `url` get raw text and must escape it. The rest get finished markup. */
export interface Dialect {
  text(value: string): string;
  inlineCode(value: string): string;
  code(value: string, lang?: string): string;
  strong(inner: string): string;
  emphasis(inner: string): string;
  delete(inner: string): string;
  /** `label` is absent if it would only repeat the URL. */
  link(url: string, label?: string): string;
  heading(inner: string, depth: number): string;
  quote(inner: string): string;
  list(items: string[], start?: number): string;
  paragraph?(inner: string): string;
  table?(rows: string[][]): string;
  rule: string;
}

/** With no blank line before it, a list that starts past 1, or with an empty item, is read as more of the paragraph. */
const JOINS_PARAGRAPH = /^(?!1\.)\d+\.|^(?:1\.|-) (?:\n|$)/;

export function write(node: Node, dialect: Dialect): string {
  const each = (parent: Parent): string[] => parent.children.map((child) => write(child, dialect));
  switch (node.type) {
    case "text":
    case "inlineCode":
      return dialect[node.type](node.value);
    case "code":
      return node.value.trim() === "" ? "" : dialect.code(node.value, node.lang);
    case "thematicBreak":
      return dialect.rule;
    case "strong":
    case "emphasis":
    case "delete":
      return withinSpaces(each(node).join(""), (inner) => dialect[node.type](inner));
    case "link": {
      const label = node.children.map(textOf).join("").trim();
      return dialect.link(node.url, label === "" || label === node.url ? undefined : each(node).join(""));
    }
    case "heading":
      return withinSpaces(each(node).join("").trim(), (inner) => dialect.heading(inner, node.depth));
    case "paragraph":
      return withinSpaces(each(node).join("").trim(), (inner) => dialect.paragraph?.(inner) ?? inner);
    case "blockquote":
      return withinSpaces(blocks(each(node), "\n\n"), (inner) => dialect.quote(inner));
    case "list":
      return dialect.list(each(node), node.start);
    case "listItem": {
      const written = each(node);
      const hasSublist = written.length === 2 && node.children[1]?.type === "list";
      return blocks(written, hasSublist && !JOINS_PARAGRAPH.test(written[1] ?? "") ? "\n" : "\n\n");
    }
    case "table":
      if (!dialect.table) return write(tableAsCode(node), dialect);
      return dialect.table(node.children.map((row) => ("children" in row ? each(row) : [])));
    case "tableRow":
    case "tableCell":
      return each(node).join("");
    case "root":
      return blocks(each(node), "\n\n");
  }
}

function blocks(written: string[], gap: string): string {
  return written.filter((block) => block !== "").join(gap);
}

/** Markers count only where they touch the text, so the spaces that a cut leaves go outside them. */
function withinSpaces(text: string, wrap: (inner: string) => string): string {
  const inner = text.trim();
  if (inner === "") return text;
  const lead = text.length - text.trimStart().length;
  return text.slice(0, lead) + wrap(inner) + text.slice(lead + inner.length);
}

/** Markdown to a tree that keeps all of the text. markdown-it does the reading, because its time stays linear. */
import MarkdownIt, { type StateBlock, type Token } from "markdown-it";
import { type Node, type Parent, textOf } from "./tree.ts";
import { withoutEscapes } from "./visible.ts";

const MAX_NESTING = 20;
/** A link must fit into the smallest message of any platform, with each `&` written as `&amp;`. */
const MAX_URL = 1000;
/** The reader fills up the short rows of a table, so a few lines can ask it for any number of tokens. */
const MAX_BLOCK_TOKENS = 100_000;
const MAX_BLOCK_TOKENS_A_CHAR = 5;

class TooManyTokens extends Error {}

// References stay as typed: a definition that nothing uses, such as a list of sources, would vanish otherwise.
const reader = new MarkdownIt({ html: false, linkify: true, maxNesting: MAX_NESTING }).disable("reference");
reader.linkify.set({ fuzzyEmail: false }).add("mailto:", null).add("//", null).add("ftp:", null);
reader.normalizeLinkText = (text) => text;
reader.block.State = class extends reader.block.State {
  override push(...token: Parameters<StateBlock["push"]>): Token {
    if (this.tokens.length > Math.min(MAX_BLOCK_TOKENS, MAX_BLOCK_TOKENS_A_CHAR * this.src.length)) {
      throw new TooManyTokens();
    }
    return super.push(...token);
  }
};

const PLAIN_PARENTS: Partial<Record<string, Exclude<Parent["type"], "heading" | "link">>> = {
  paragraph_open: "paragraph",
  blockquote_open: "blockquote",
  bullet_list_open: "list",
  list_item_open: "listItem",
  table_open: "table",
  tr_open: "tableRow",
  th_open: "tableCell",
  td_open: "tableCell",
  strong_open: "strong",
  em_open: "emphasis",
  s_open: "delete",
};

function normalised(markdown: string): string {
  return withoutEscapes(markdown).toWellFormed().replace(/\r\n?/g, "\n");
}

/** The Markdown as it was typed, in one code block: for what cannot be shown any better. */
export function asTyped(markdown: string): Parent {
  return { type: "root", children: [{ type: "code", value: normalised(markdown) }] };
}

export function parseMarkdown(markdown: string): Parent {
  const source = normalised(markdown);
  const tokens = tokensOf(source);
  if (!tokens || dropsText(tokens, source.split("\n"))) return asTyped(source);
  const root: Parent = { type: "root", children: [] };
  append(root, tokens, []);
  return root;
}

function tokensOf(source: string): Token[] | undefined {
  try {
    return reader.parse(source, {});
  } catch (error) {
    if (error instanceof TooManyTokens) return undefined;
    throw error;
  }
}

/** The reader skips blocks past its nesting limit, and the cells by which a row outgrows its table. */
function dropsText(tokens: Token[], lines: string[]): boolean {
  let columns = 0;
  return tokens.some((token) => {
    if (token.type === "table_open") columns = 0;
    if (token.type === "th_open") columns += 1;
    if (token.type !== "tr_open" || columns === 0) return token.level >= MAX_NESTING - 1;
    const row = (lines[token.map?.[0] ?? 0] ?? "").trim().replace(/^[\s>]*\|/, "");
    return row.replace(/\|$/, "").split(/(?<!\\)\|/).length > columns;
  });
}

function append(start: Parent, tokens: Token[], outer: Parent["type"][]): void {
  // An opening token that adds no node, such as bold within bold, repeats its parent here. That bounds the depth.
  const open: Parent[] = [start];
  const types = new Set(outer);
  for (const token of tokens) {
    const parent = open.at(-1) ?? start;
    if (token.nesting === 1) {
      const node = opened(token);
      const isNew = node !== undefined && !(token.block === false && types.has(node.type));
      if (isNew) types.add(node.type);
      open.push(isNew ? node : parent);
    } else if (token.nesting === -1) {
      open.pop();
      const above = open.at(-1) ?? start;
      if (above === parent) continue;
      types.delete(parent.type);
      add(above, parent);
    } else if (token.type === "inline") {
      // Many platforms show a heading as bold, and bold within bold would end it.
      append(parent, token.children ?? [], parent.type === "heading" ? ["strong"] : []);
    } else if (token.type === "image") {
      const image = link(token, "src");
      add(image, { type: "text", value: token.content });
      add(parent, types.has("link") ? { type: "text", value: textOf(image) } : image);
    } else {
      add(parent, leaf(token));
    }
  }
}

function opened(token: Token): Parent | undefined {
  if (token.type === "heading_open") return { type: "heading", depth: Number(token.tag.slice(1)), children: [] };
  if (token.type === "link_open") return link(token, "href");
  if (token.type === "ordered_list_open") {
    return { type: "list", start: Number(token.attrGet("start") ?? 1), children: [] };
  }
  const type = PLAIN_PARENTS[token.type];
  return type && { type, children: [] };
}

function link(token: Token, attribute: string): Parent {
  const title = token.attrGet("title");
  return {
    type: "link",
    url: String(token.attrGet(attribute)),
    children: title ? [{ type: "text", value: `${title}: ` }] : [],
  };
}

function leaf(token: Token): Node {
  switch (token.type) {
    case "fence":
    case "code_block": {
      // Whatever follows the language, such as a file's name, becomes the first line.
      const [, lang, rest] = /^(?:([a-z][\w+#-]{0,31})(?:\s+|$))?(.*)$/is.exec(token.info.trim()) ?? [];
      return { type: "code", value: `${rest ? `${rest}\n` : ""}${token.content}`.replace(/\n$/, ""), lang };
    }
    case "code_inline":
      return { type: "inlineCode", value: token.content };
    case "hr":
      return { type: "thematicBreak" };
    case "softbreak":
    case "hardbreak":
      return { type: "text", value: "\n" };
    default:
      return { type: "text", value: token.content };
  }
}

/**
 * Neighbouring texts are joined, so that a renderer sees a mention whole however it was spelt. So are code spans, whose
 * backticks would run together and leave some of the code outside. Nothing empty may keep either apart.
 */
function add(parent: Parent, child: Node): void {
  const node: Node = child.type === "link" && !isWebLink(child.url) ? { type: "text", value: textOf(child) } : child;
  const last = parent.children.at(-1);
  if ((node.type === "text" || node.type === "inlineCode") && last?.type === node.type) last.value += node.value;
  else if (!isEmptySpan(node)) parent.children.push(node);
}

function isEmptySpan(node: Node): boolean {
  if (node.type === "text") return node.value === "";
  return (node.type === "strong" || node.type === "emphasis" || node.type === "delete") && node.children.length === 0;
}

/** Other schemes mention people, and so do Matrix's permalinks. */
function isWebLink(url: string): boolean {
  if (url.replaceAll("&", "&amp;").length > MAX_URL || !/^https?:\/\//i.test(url) || !URL.canParse(url)) return false;
  return new URL(url).hostname !== "matrix.to";
}

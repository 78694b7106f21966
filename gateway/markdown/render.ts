import { plain } from "./dialects/plain.ts";
import { asTyped, parseMarkdown } from "./parse.ts";
import { splitTree } from "./split.ts";
import type { Node, Parent } from "./tree.ts";
import { isBlank } from "./visible.ts";
import { type Dialect, write } from "./write.ts";

/** Padding and indentation repeat on every line. They may make a text this many times as long, and a little more. */
const MAX_GROWTH = 4;
const SPARE_CHARS = 4000;

/** Markdown that would show as nothing, such as a lone `#`, or that would grow too much, is shown as it was typed. */
function treeToShow(markdown: string): Parent {
  const tree = parseMarkdown(markdown);
  const shown = write(tree, plain);
  if (isBlank(shown) && !isBlank(markdown)) return asTyped(markdown);
  return shown.length > MAX_GROWTH * markdown.length + SPARE_CHARS ? asTyped(markdown) : tree;
}

/** One rendering for each message that `markdown` needs. */
export function renderPieces<T>(markdown: string, render: (tree: Node) => T, fits: (rendered: T) => boolean): T[] {
  return splitTree(treeToShow(markdown), (tree) => fits(render(tree))).map((tree) => render(tree));
}

/** Messages of at most `limit` UTF-16 units, which are never fewer than a platform's characters. None is blank. */
export function renderText(markdown: string, dialect: Dialect, limit: number): string[] {
  return renderPieces(
    markdown,
    (tree) => write(tree, dialect),
    (text) => text.length <= limit,
  ).filter((text) => text.trim() !== "");
}

/** Makes a name or any other text safe to put into a line of Markdown. */
export function escapeMarkdown(text: string): string {
  return text.replace(/[!-/:-@[-`{-~]/g, "\\$&").replace(/[\r\n]/g, " ");
}

/** Cuts a tree into trees that each fit a message. Every piece is whole markup, so a cut code block stays code. */
import { type Leaf, type Node, type Parent, tableAsCode } from "./tree.ts";

type Fits = (node: Node) => boolean;

const graphemes = new Intl.Segmenter();

export function splitTree(root: Parent, fits: Fits): Node[] {
  return root.children.length === 0 ? [] : pieces(root, fits);
}

function pieces(node: Node, fits: Fits): Node[] {
  if (node.type === "thematicBreak" || fits(node)) return [node];
  if (node.type === "table") return pieces(tableAsCode(node), fits);
  return "children" in node ? parentPieces(node, fits) : leafPieces(node, fits);
}

function parentPieces(parent: Parent, fits: Fits): Node[] {
  const holding = (children: Node[], index: number): Parent =>
    parent.type === "list" && parent.start !== undefined
      ? { ...parent, start: parent.start + index, children }
      : { ...parent, children };
  const parts = parent.children.flatMap((child, index) =>
    pieces(child, (piece) => fits(holding([piece], index))).map((node) => ({ node, index })),
  );
  const run = (from: number, count: number): Parent => {
    const taken = parts.slice(from, from + count);
    return holding(
      taken.map((part) => part.node),
      taken[0]?.index ?? 0,
    );
  };
  const result: Node[] = [];
  for (let from = 0; from < parts.length;) {
    const count = longest(parts.length - from, (length) => fits(run(from, length)));
    result.push(run(from, count));
    from += count;
  }
  return result;
}

function leafPieces(leaf: Extract<Leaf, { value: string }>, fits: Fits): Node[] {
  const { value } = leaf;
  const result: Node[] = [];
  for (let from = 0; from < value.length;) {
    const room = longest(value.length - from, (length) => fits({ ...leaf, value: value.slice(from, from + length) }));
    const end = from + (from + room === value.length ? room : bestCut(value.slice(from, from + room + 2), room));
    // Between two code blocks, the cut itself stands for the line break.
    const text = value.slice(from, leaf.type === "code" && value[end - 1] === "\n" ? end - 1 : end);
    result.push({ ...leaf, value: text });
    from = end;
  }
  return result;
}

/** After a line if that wastes little room, else after a word, else between graphemes. */
function bestCut(text: string, room: number): number {
  const after = ["\n", " "].map((mark) => text.lastIndexOf(mark, room - 1) + 1).find((end) => end > room / 2) ?? room;
  const start = graphemes.segment(text).containing(after)?.index ?? after;
  if (start > 0) return start;
  // One grapheme is longer than a message. Its code points, at least, stay whole.
  if (text.slice(0, room).isWellFormed()) return room;
  return room > 1 ? room - 1 : 2;
}

/** The greatest length up to `max` that passes, and at least 1. Doubling keeps the cost in step with the answer. */
function longest(max: number, passes: (length: number) => boolean): number {
  let good = 1;
  let bad = 2;
  for (; bad <= max && passes(bad); bad *= 2) good = bad;
  bad = Math.min(bad, max + 1);
  while (bad - good > 1) {
    const middle = (good + bad) >>> 1;
    if (passes(middle)) good = middle;
    else bad = middle;
  }
  return good;
}

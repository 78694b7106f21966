import * as fc from "fast-check";
import { expect, test } from "vitest";
import { plain } from "#gateway/markdown/dialects/plain.ts";
import { parseMarkdown } from "#gateway/markdown/parse.ts";
import { escapeMarkdown, renderPieces, renderText } from "#gateway/markdown/render.ts";
import { write } from "#gateway/markdown/write.ts";
import { FAMILY, markdownSoup, wordsOf } from "./replies.ts";

const runs = { seed: 1, numRuns: 400 };
const whole = (markdown: string) => write(parseMarkdown(markdown), plain);

test("every word arrives, in order, within the limit", async () => {
  await fc.assert(
    fc.property(markdownSoup, fc.integer({ min: 120, max: 300 }), (markdown, limit) => {
      const texts = renderText(markdown, plain, limit);
      expect(texts.filter((text) => text.length > limit)).toEqual([]);
      expect(wordsOf(texts.join(""))).toEqual(wordsOf(markdown));
    }),
    runs,
  );
});

test("no grapheme is cut", async () => {
  const clusters = [FAMILY, "e\u0301", "🇳🇴", "👍🏽", "x", "한"];
  await fc.assert(
    fc.property(
      fc.array(fc.constantFrom(...clusters), { maxLength: 60, size: "max" }),
      fc.integer({ min: 11, max: 40 }),
      (text, limit) => {
        const texts = renderText(text.join(""), plain, limit);
        expect(
          texts.flatMap((piece) => [...new Intl.Segmenter().segment(piece)].map(({ segment }) => segment)),
        ).toEqual(text);
      },
    ),
    runs,
  );
});

test("a grapheme longer than a message keeps its code points", () => {
  const text = `a${"\u{e0100}".repeat(50)}`;
  const texts = renderText(text, plain, 10);
  expect(texts.join("")).toBe(text);
  expect(texts.every((piece) => piece.isWellFormed() && piece.length <= 10)).toBe(true);
});

test("a cut code block is code in every piece, with its language and its lines", () => {
  const lines = Array.from({ length: 60 }, (_, n) => `  line(${n}) * _x_`);
  const trees = renderPieces(
    `\`\`\`js\n${lines.join("\n")}\n\`\`\``,
    (tree) => tree,
    (tree) => write(tree, plain).length <= 200,
  );
  const blocks = trees.flatMap((tree) => tree.children);
  expect(new Set(blocks.map((block) => `${block.type} ${block.lang}`))).toEqual(new Set(["code js"]));
  expect(blocks.flatMap((block) => block.value.split("\n"))).toEqual(lines);
});

test("a cut list goes on counting", () => {
  expect(renderText("3. aaaa\n4. bbbb\n5. cccc", plain, 16)).toEqual(["3. aaaa\n4. bbbb", "5. cccc"]);
});

test.for([
  ["a list of sources", "[1]: https://a.test/x", "[1]: https://a.test/x"],
  ["a link's title", '[a](https://a.test/ "b")', "b: a (https://a.test/)"],
  ["a link to a local path", "[a](src/a.ts)", "a (src/a.ts)"],
  ["a cell too many", "|a|\n|-|\n|b|c|", "|a|\n|-|\n|b|c|"],
  ["deep nesting", `${"> ".repeat(40)}a`, `${"> ".repeat(40)}a`],
  ["a table", "|a|bb|\n|-|-|\n|ccc|**d**|", "a   | bb\n----+---\nccc | d"],
])("%s is kept", ([, markdown, shown]) => {
  expect(whole(markdown)).toBe(shown);
});

test("escaped text stays as it is", async () => {
  await fc.assert(
    fc.property(fc.string({ size: "medium" }), (text) => {
      expect(whole(`x${escapeMarkdown(text)}x`)).toBe(`x${text}x`);
    }),
    runs,
  );
});

test.for([
  "some **words** here\n\n",
  "plain words, and more. ",
  "x",
  "*a **b ",
  "> ",
  "- ",
  "[",
  "[a](",
  "`a``",
  "- a\n",
  "*",
  "|a|\n|-|\n",
])("the work on %j over and over grows with its length alone", (unit) => {
  const workPerCharacter = (size: number) => {
    let work = 0;
    const markdown = `${unit.repeat(size / unit.length)}end`;
    const texts = renderPieces(
      markdown,
      (tree) => write(tree, plain),
      (text) => (work += text.length) >= 0 && text.length <= 2000,
    );
    expect(texts.at(-1)).toMatch(/d$/);
    return work / size;
  };
  expect(workPerCharacter(unit.startsWith("plain") || unit === "x" ? 2 ** 20 : 2 ** 16)).toBeLessThan(
    1.5 * workPerCharacter(2 ** 13),
  );
});

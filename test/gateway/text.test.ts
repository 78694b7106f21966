import * as fc from "fast-check";
import { expect, test } from "vitest";
import { byteLength, clip, piecesOf, tailOf } from "#gateway/text.ts";

test("no way of cutting text cuts a character in two", async () => {
  const texts = fc.string({ unit: fc.constantFrom("a", "😀") });
  const property = fc.property(texts, fc.integer({ min: 2, max: 6 }), (text, chars) => {
    const pieces = piecesOf(text, chars);
    expect(pieces.join("")).toBe(text);
    const cuts = [...pieces, clip(text, chars), tailOf(text, chars)];
    expect(cuts.filter((cut) => cut.length > chars || !cut.isWellFormed())).toEqual([]);
  });
  await fc.assert(property, { seed: 1 });
});

test("a text's length in bytes is that of its UTF-8, with or without ASCII", async () => {
  const texts = fc.string({ unit: fc.constantFrom("a", "\0", "\x7f", "\x80", "é", "字", "😀", "\ud800") });
  const property = fc.property(texts, (text) => {
    expect(byteLength(text)).toBe(Buffer.byteLength(text));
  });
  await fc.assert(property, { seed: 1 });
});

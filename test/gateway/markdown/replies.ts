/** Markdown as agents write it, and as nobody should. Words are `0x<number>x`, so that a test can count them. */
import * as fc from "fast-check";

export const FAMILY = "👨‍👩‍👧‍👦";

const MARKS = [
  '*¦**¦_¦__¦~~¦~¦`¦``¦```¦|¦||¦\\¦<¦>¦&¦[¦]¦(¦)¦!¦#¦-¦+¦=¦@¦:¦"¦ ¦ ¦é',
  "\n¦\n\n¦\n> ¦\n- ¦\n1. ¦\n  - ¦\n# ¦\n```\n¦\n```js\n¦\n---\n¦\n    ¦\n\n| a | b |\n|-|-|\n| ",
  `<b>¦</code>¦<script>¦<!-- ¦&lt;¦&#64;everyone¦${FAMILY}`,
  "@everyone¦@somebody¦@room¦<!channel>¦<@U123>¦<@&123>¦@**some**body¦`@somebody`",
  "[x](tg://user?id=1)¦[x](https://matrix.to/#/@a:b.test)¦[@somebody](https://a.test/)¦](https://a.test/a_(b))",
  " https://a.test/@somebody?a=1&b=_2_ ¦![alt](https://a.test/a.png)¦[<!here>](https://a.test/|>)",
].flatMap((line) => line.split("¦"));

export const markdownSoup = fc
  .array(fc.oneof({ arbitrary: fc.constantFrom(...MARKS), weight: 2 }, fc.constant(undefined)), {
    maxLength: 120,
    size: "max",
  })
  .map((tokens) => tokens.map((token, index) => token ?? `0x${index}x`).join(""));

export function wordsOf(text: string) {
  return text.match(/0x\d+x/g) ?? [];
}

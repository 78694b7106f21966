/** However a reply is built, what a channel makes of it stays in step with its length, and is a few messages. */
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fitReply } from "#gateway/channels/fit-reply.ts";
import { parseMarkdown } from "#gateway/markdown/parse.ts";
import { channelFor } from "#test/gateway/channels/direct.ts";
import { FakeDiscord } from "#test/support/platforms/discord.ts";
import { FakeGithub } from "#test/support/platforms/github.ts";
import { FakeMatrix } from "#test/support/platforms/matrix.ts";
import { FakeSlack } from "#test/support/platforms/slack.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";
import { FakeTwilio } from "#test/support/platforms/twilio.ts";
import { FakeWhatsApp } from "#test/support/platforms/whatsapp.ts";
import { markdownSoup } from "./replies.ts";

const PLATFORMS = [FakeTelegram, FakeSlack, FakeDiscord, FakeMatrix, FakeWhatsApp, FakeTwilio, FakeGithub].map(
  (Fake) => new Fake(),
);

const table = (columns: number, rows: number, heading = "a") =>
  `${`|${heading}`.repeat(columns)}|\n${"|-".repeat(columns)}|\n${"b\n".repeat(rows)}\n`;

const upTo = (max: number) => fc.integer({ min: 1, max });
const opener = fc.constantFrom("> ", ">", "- ", "1. ", "999999999. ");
const filler = fc.constantFrom("a\n", "a ", "*a* ", "`a` ", "@a ", "&", "<", "*_", "é", "\n", "` ", "a  \n");
const filling = fc.tuple(filler, upTo(1500)).map(([text, times]) => text.repeat(times));

/** Each repeats something that was written once: columns, padding, markers, an address. */
const CONSTRUCTS = {
  "sparse table": fc.tuple(upTo(200), upTo(300)).map(([columns, rows]) => table(columns, rows)),
  "padded table": fc
    .tuple(upTo(20), upTo(200))
    .map(([columns, rows]) => table(columns, 0, "h".repeat(40)).trim() + `\n${"|".repeat(columns)}b|`.repeat(rows)),
  "nested lines": fc
    .tuple(fc.array(opener, { maxLength: 18, size: "max" }), filling)
    .map(([openers, text]) => `${openers.join("")}**${text}a**`),
  "long link": fc
    .tuple(fc.constantFrom("a", "&", "é", "'"), upTo(980), filling)
    .map(([mark, times, label]) => `[a${label}](https://a.test/?${mark.repeat(times)})`),
  "numbered list": upTo(1000).map((items) => `999999999. a\n${"1.\n".repeat(items)}`),
  code: filling.map((text) => `~~~${"l".repeat(32)}\n${"`".repeat(3000)}${text}`),
  soup: markdownSoup,
};

const countNodes = (node) => (node.children ?? []).reduce((sum, child) => sum + countNodes(child), 1);

test("a page of sparse tables makes no more nodes than it has characters", () => {
  const markdown = table(200, 300).repeat(22);
  expect(countNodes(parseMarkdown(markdown))).toBeLessThan(markdown.length);
});

test("a table with long headings and short cells loses only its padding", () => {
  const markdown = `**Results**\n\n${table(5, 0, "h".repeat(40)).trim()}${"\n|1|2|3|4|5|".repeat(100)}`;
  const [part] = channelFor(PLATFORMS[1], { api_url: "http://platform.test" }).render({ markdown, attachments: [] });
  expect(part.text).toMatch(/^\*Results\*\n\n```\n.*\n.*\n(1 \| 2 \| 3 \| 4 \| 5\n){100}```$/);
});

describe.each(PLATFORMS)("on $kind", (platform) => {
  const channel = channelFor(platform, { api_url: "http://platform.test" });
  const render = (markdown: string) => channel.render({ markdown, attachments: [] });

  test("a table of 200 columns and 300 one-cell rows is one message", () => {
    expect(render(table(200, 300))).toHaveLength(1);
  });

  test.for(Object.entries(CONSTRUCTS))("%s", async ([, construct]) => {
    await fc.assert(
      fc.property(construct, upTo(3), (once, times) => {
        const whole = once.repeat(times);
        const parts = render(whole);
        expect(JSON.stringify(parts).length).toBeLessThan(30 * whole.length + 10_000);
        expect(parts.length).toBeLessThan(whole.length / 100 + 5);
        const { markdown, needsFile } = fitReply(channel, whole);
        expect(render(markdown).length).toBeLessThanOrEqual(needsFile ? 1 : 8);
      }),
      { seed: 3, numRuns: Number(process.env.PROPERTY_RUNS ?? 15), endOnFailure: true },
    );
  });
});

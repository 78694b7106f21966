import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { crc32, inflateSync } from "node:zlib";
import * as fc from "fast-check";
import { fileTypeFromBuffer } from "file-type";
import { fromMarkdown } from "mdast-util-from-markdown";
import { parse } from "smol-toml";
import { afterAll, beforeAll, expect, test } from "vitest";
import { setLine, spell } from "../../recipes/media-brief-demo/cover/font.mts";
import { readPrompt } from "../../recipes/media-brief-demo/prompt.mts";

const SOURCE = join(import.meta.dirname, "../../recipes/media-brief-demo");
const PROMPT = "A lighthouse keeper's guide to safe harbours";
const recipe = parse(readFileSync(join(SOURCE, "recipe.toml"), "utf8")) as { args: string[]; copy: string[] };
const scratch = mkdtempSync(join(tmpdir(), "media-brief-"));
let demo: ReturnType<typeof run>;

// Only what recipe.toml copies is there to run, as in the image.
beforeAll(() => {
  for (const path of recipe.copy) cpSync(join(SOURCE, path), join(scratch, "recipe", path), { recursive: true });
  demo = run(PROMPT);
});
afterAll(() => rmSync(scratch, { recursive: true }));

function run(input: string) {
  const out = mkdtempSync(join(scratch, "out-"));
  const env = { SALLYPORT_ARTIFACT_DIR: out };
  const result = spawnSync(process.execPath, [join(scratch, recipe.args[0]!)], { input, env, encoding: "utf8" });
  expect(result.status, result.stderr).toBe(0);
  expect(readdirSync(out).sort()).toEqual(["brief.md", "cover.png", "intro.wav"]);
  const read = (name: string) => readFileSync(join(out, name));
  return { reply: result.stdout, png: read("cover.png"), wav: read("intro.wav"), brief: read("brief.md").toString() };
}

function decodePng(png: Buffer) {
  const chunks = new Map<string, Buffer>();
  for (let at = 8; at < png.length;) {
    const end = at + 8 + png.readUInt32BE(at);
    expect(png.readUInt32BE(end)).toBe(crc32(png.subarray(at + 4, end)));
    chunks.set(png.toString("latin1", at + 4, at + 8), png.subarray(at + 8, end));
    at = end + 4;
  }
  expect([...chunks.keys()]).toEqual(["IHDR", "IDAT", "IEND"]);
  const header = chunks.get("IHDR")!;
  expect([...header.subarray(8)]).toEqual([8, 2, 0, 0, 0]);
  const [width, height] = [header.readUInt32BE(0), header.readUInt32BE(4)];
  const rows = inflateSync(chunks.get("IDAT")!);
  const stride = width * 3 + 1;
  expect(rows.length).toBe(stride * height);
  const pixels: number[] = [];
  for (let row = 0; row < rows.length; row += stride) {
    expect(rows[row], "the filter Up").toBe(2);
    for (let at = row + 1; at < row + stride; at++) rows[at] = rows[at]! + (row ? rows[at - stride]! : 0);
    for (let at = row + 1; at < row + stride; at += 3) pixels.push(rows.readUIntBE(at, 3));
  }
  return { width, height, pixels };
}

/** The columns in which the title's ink is found. */
function inkColumns(png: Buffer) {
  const { width, pixels } = decodePng(png);
  return [...new Set(pixels.slice(0, width * 240).flatMap((pixel, at) => (pixel === 0xfffaf0 ? [at % width] : [])))];
}

test("the cover is a picture with a centred title", async () => {
  expect(await fileTypeFromBuffer(demo.png)).toMatchObject({ mime: "image/png" });
  const { width, height, pixels } = decodePng(demo.png);
  expect([width, height]).toEqual([1200, 675]);
  expect(new Set(pixels).size).toBeGreaterThan(5000);
  const ink = inkColumns(demo.png);
  expect(ink.length).toBeGreaterThan(500);
  expect(Math.abs(Math.min(...ink) + Math.max(...ink) - width)).toBeLessThan(6);
});

test("the intro is four seconds of sound that neither clips nor clicks", async () => {
  const { wav } = demo;
  expect(await fileTypeFromBuffer(wav)).toMatchObject({ ext: "wav" });
  expect([wav.readUInt32LE(4), wav.readUInt32LE(40)]).toEqual([wav.length - 8, wav.length - 44]);
  expect([20, 22, 32, 34].map((at) => wav.readUInt16LE(at))).toEqual([1, 1, 2, 16]);
  const rate = wav.readUInt32LE(24);
  expect(wav.readUInt32LE(28)).toBe(rate * 2);
  const levels = Array.from({ length: (wav.length - 44) / 2 }, (_, at) => Math.abs(wav.readInt16LE(44 + at * 2)));
  expect(levels.length).toBe(4 * rate);
  for (const second of [0, 1, 2, 3]) {
    const peak = Math.max(...levels.slice(second * rate, (second + 1) * rate));
    expect(peak).toBeGreaterThan(1000);
    expect(peak).toBeLessThan(30_000);
  }
  expect([levels[0], levels.at(-1)]).toEqual([0, 0]);
});

test("the same prompt gives the same bytes, however its line ends, and another gives others", () => {
  const again = run(`\uFEFF${PROMPT}\r\n`);
  expect([again.png.equals(demo.png), again.wav.equals(demo.wav), again.brief]).toEqual([true, true, demo.brief]);
  const other = run("Quarterly report");
  expect([other.png.equals(demo.png), other.wav.equals(demo.wav)]).toEqual([false, false]);
});

test.each([
  ["empty", "", "Media brief"],
  ["non-Latin", "日本の秋", "日本の秋"],
  ["very long", "W".repeat(256 * 1024), `${"W".repeat(72)}…`],
  ["marked-up", "# Hi <img src=x> **you**\n\n[a](https://example.com) <script>", "Hi <img src=x> you"],
])("a prompt that is %s gets a title within the margins, and stays text", (_, prompt, title) => {
  const { png, brief, reply } = run(prompt);
  const ink = inkColumns(png);
  expect(ink.length).toBeGreaterThan(50);
  expect(ink.filter((x) => x < 100 || x > 1100)).toEqual([]);
  const { children } = fromMarkdown(brief);
  expect(children[0]).toMatchObject({ type: "heading", children: [{ type: "text", value: title }] });
  expect(JSON.stringify([children[3], fromMarkdown(reply)])).not.toMatch(/"type":"(html|link|image)"/);
  expect(brief.length + reply.length).toBeLessThan(4000);
});

test.each([
  ["```md\n> - **Plan** the [launch](https://example.com) of _my_app_\n```", "Plan the launch of my_app"],
  ["Write about v1.2 of the tool. Keep it short.", "Write about v1.2 of the tool"],
  ["word ".repeat(40), `${"word ".repeat(14).trim()}…`],
])("the title of %j is %j", (prompt, title) => {
  expect(readPrompt(prompt).title).toBe(title);
});

test("the font drops accents and emoji, but never a letter", () => {
  expect(spell("Straße’s café 🎉 Øl…")).toBe("STRASSE'S CAFE OL…");
  expect(spell("Отчёт for 2026")).toBe("");
});

test("any text gives a short title that can be set", async () => {
  const property = fc.property(fc.string({ unit: "grapheme", maxLength: 200, size: "max" }), (text) => {
    const { title } = readPrompt(text);
    expect(title).toMatch(/^.{1,73}$/u);
    expect(title.isWellFormed()).toBe(true);
    expect(Number.isFinite(setLine(spell(title)).width)).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { afterAll, expect, test } from "vitest";
import { readEnvFile } from "#cli/project/env-file.ts";

const dir = mkdtempSync(path.join(tmpdir(), "sallyport-env-"));
afterAll(() => rmSync(dir, { recursive: true }));

function read(text: string) {
  writeFileSync(path.join(dir, ".env"), text);
  return readEnvFile(path.join(dir, ".env"));
}

test.each([
  "A=1:x\nB=two\n",
  "\uFEFFA=1:x\r\nB=two",
  "# keys\n\nexport A='1:x'\nB=\"two\" # a note\n",
  "  A = 1:x  \n\tB=two\t\n",
  "A=1:x\n  # B=old\n   \nB=two\n",
  "export\tA=1:x\nexport  B=two",
  "\u00a0A\u00a0=\u00a01:x\u00a0\nexport\u00a0B='two'\u00a0# a note",
  'A=1:x # it\'s a note\rB=`two` # "quoted"',
])("%j reads as the clean file does", (text) => {
  expect(read(text)).toEqual({ A: "1:x", B: "two" });
});

test("a quoted value may span lines", () => {
  expect(read('KEY="one\ntwo words"\nB=')).toEqual({ KEY: "one\ntwo words", B: "" });
});

test.each(["A=", "A= ", "A =\t", "A=\u00a0", "A= # to do", 'A=""', "A= \r", "A= \n"])(
  "%j is a blank key, and leaves the next line alone",
  (line) => {
    expect(read(`${line}\nB="two"`)).toEqual({ A: "", B: "two" });
  },
);

test.each([
  [String.raw`"a\"b"`, 'a"b'],
  [String.raw`"{\"a\":\"#\"}" # JSON`, '{"a":"#"}'],
  [String.raw`"one\ntwo"`, "one\ntwo"],
  [String.raw`'a\"b\n\\'`, String.raw`a\"b\n\\`],
  [String.raw`a\"b`, String.raw`a\"b`],
  ['{"a":"b"}', '{"a":"b"}'],
  ["pa$word${B}", "pa$word${B}"],
  ["0012==", "0012=="],
])("the value %s is %j", (typed, value) => {
  expect(read(`A=${typed}\nB="two"`)).toEqual({ A: value, B: "two" });
});

test.each([
  ['A=\n"SECRET"', "line 2: write it as NAME=value"],
  ['K="1\n2"\nA="SECRET"x', "line 3: text follows the closing quote"],
  ['A="SECRET\nB="2"', "line 1: text follows the closing quote"],
  [String.raw`A='SECRET\'s'`, "line 1: text follows the closing quote"],
  [String.raw`A="SECRET\"`, "line 1: the quote is never closed"],
  [String.raw`A="SECRET\\1"`, "line 1: the backslash"],
  [String.raw`A="C:\runner\SECRET"`, "line 1: the backslash"],
  ["A=#SECRET", "line 1: the value would be cut short at its #"],
  ["A=my SECRET#1", "line 1: the value would be cut short at its #"],
  ["A=SECRET\u200b", "line 1: the value holds an invisible character"],
  ["A=1\nB: SECRET", "line 2: write it as NAME=value"],
  ["A=SECRET#1", "cut short at its #"],
  ["A=“SECRET”", "curly quotes"],
  ['A="SECRET\nB=2', "line 1: the quote is never closed"],
])("%j is refused with its cause, and without its value", (text, cause) => {
  expect(() => read(text)).toThrow(cause);
  expect(() => read(text)).not.toThrow("SECRET");
});

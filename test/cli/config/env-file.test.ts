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
])("%j reads as the clean file does", (text) => {
  expect(read(text)).toEqual({ A: "1:x", B: "two" });
});

test("a quoted value may span lines", () => {
  expect(read('KEY="one\ntwo words"\nB=')).toEqual({ KEY: "one\ntwo words", B: "" });
});

test.each([
  ["A=1\nB: SECRET", "line 2: write it as NAME=value"],
  ["A=SECRET#1", "cut short at its #"],
  ["A=“SECRET”", "curly quotes"],
  ['A="SECRET\nB=2', "line 1: the quote is never closed"],
])("%j is refused with its cause, and without its value", (text, cause) => {
  expect(() => read(text)).toThrow(cause);
  expect(() => read(text)).not.toThrow("SECRET");
});

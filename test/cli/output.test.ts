import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { oneLine, plain, printJson } from "#cli/terminal/output.ts";

const pieces = ["\x1b", "\x9b", "\x9d", "\x07", "\r", "\b", "\n", "\t", "\u202e", "[", "]", "2J", "52;c;", "é"];
const hostile = fc.string({ unit: fc.constantFrom(...pieces) });

test("no text keeps a control but newline and tab, and JSON loses nothing", async () => {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  const isHarmless = (text: string) => {
    printJson({ text });
    const json = write.mock.lastCall![0] as string;
    expect(JSON.parse(json)).toEqual({ text });
    expect((plain(text) + json).replaceAll(/[\n\t]/g, "") + oneLine(text)).not.toMatch(/[\p{Cc}\u202e]/u);
  };
  await fc.assert(fc.property(hostile, isHarmless), { seed: 1 });
  write.mockRestore();
});

test("colours go, and ordinary text stays", () => {
  expect(plain("\x1b[31mred\x1b[0m\r\n\t👩‍🔬 שלום")).toBe("red\n\t👩‍🔬 שלום");
});

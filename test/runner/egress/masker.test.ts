import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Masker } from "#runner/egress/masker.ts";

const seeded = { seed: 1, numRuns: 400 };
const twoLetters = (minLength: number, maxLength: number) =>
  fc.string({ unit: fc.constantFrom("a", "b"), minLength, maxLength });

test("however the stream is cut, exactly the bytes of secrets are masked, overlapping ones too", async () => {
  const secrets = fc.array(twoLetters(4, 6), { minLength: 1, maxLength: 3 });
  await fc.assert(
    fc.asyncProperty(secrets, fc.array(twoLetters(1, 7), { size: "medium" }), async (values, chunks) => {
      const whole = chunks.join("");
      const expected = whole.split("");
      for (const value of values) {
        for (let at = 0; at < whole.length; at++)
          if (whole.startsWith(value, at)) expected.fill("*", at, at + value.length);
      }
      const masker = new Masker(values);
      expect(String(await buffer(Readable.from(chunks).pipe(masker.stream())))).toBe(expected.join(""));
      expect(masker.text(whole)).toBe(expected.join(""));
    }),
    seeded,
  );
});

test("no common encoding of a secret survives", async () => {
  const secret = fc.string({ unit: "grapheme", minLength: 8 }).filter((text) => !/^\s|\s$|\*/.test(text));
  await fc.assert(
    fc.property(secret, fc.string({ maxLength: 5 }), (value, user) => {
      const masker = new Masker([value]);
      for (const form of [value, JSON.stringify(value).slice(1, -1), encodeURIComponent(value)]) {
        expect(masker.text(form)).toMatch(/^\*+$/);
      }
      for (const encoding of ["base64", "base64url"] as const) {
        const stars = masker.text(Buffer.from(`${user}:${value}`).toString(encoding)).match(/\*/g)!;
        expect(stars.length).toBeGreaterThanOrEqual(Math.floor((Buffer.byteLength(value) * 4) / 3) - 1);
      }
    }),
    seeded,
  );
});

test("a stream holds back only what could start a secret", () => {
  const stream = new Masker(["sk-live-0123456789"]).stream();
  const pass = (text: string) => (stream.write(text), String(stream.read() ?? ""));
  expect(pass('data: {"text":"ask"}\n\n')).toBe('data: {"text":"ask"}\n\n');
  expect(pass("key: sk-li")).toBe("key: ");
  expect(pass("on")).toBe("sk-lion");
});

test("a value's final newline is not part of it, and an empty one masks nothing", () => {
  expect(new Masker(["hunter2\n", ""]).text("é hunter2!")).toBe("é *******!");
});

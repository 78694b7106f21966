import * as fc from "fast-check";
import { expect, test } from "vitest";
import { egressConfigSchema } from "#protocol/config/egress.ts";
import { covers, formatDestination, parseDestination, parseHostRule } from "#protocol/hosts.ts";

const seeded = { seed: 1, numRuns: 500 };
const label = fc.stringMatching(/^[a-w][a-z0-9]{0,6}$/);
const name = fc.array(label, { minLength: 1, maxLength: 4 }).map((labels) => labels.join("."));
const port = fc.integer({ min: 1, max: 65_535 });

const allows = (entry: string, target: string) => covers(parseHostRule(entry)!, parseDestination(target)!);

test("a name matches in any case and with a final dot, on its own ports alone", async () => {
  await fc.assert(
    fc.property(name, port, port, (host, listed, asked) => {
      expect(allows(`${host}:${listed}`, `${host.toUpperCase()}.:${listed}`)).toBe(true);
      expect(allows(`${host}:${listed}`, `${host}:${asked}`)).toBe(listed === asked);
      expect(allows(host, `${host}:${asked}`)).toBe(asked === 80 || asked === 443);
      expect(allows(`${host.toUpperCase()}.`, `${host}:443`)).toBe(true);
    }),
    seeded,
  );
});

test("a wildcard covers names under it, and no look-alike", async () => {
  await fc.assert(
    fc.property(name, name, (base, other) => {
      expect(allows(`*.${base}`, `${other}.${base}:443`)).toBe(true);
      expect(allows(`*.${base}`, `${base}:443`)).toBe(false);
      expect(allows(`*.${base}`, `${other}${base}:443`)).toBe(false);
      expect(allows(`*.${base}`, `x.${base}.z${other}:443`)).toBe(false);
      expect(allows(base, `${other}.${base}:443`)).toBe(false);
    }),
    seeded,
  );
});

test("every spelling of an IPv4 address is that address", async () => {
  await fc.assert(
    fc.property(fc.integer({ min: 0, max: 2 ** 32 - 1 }), (number) => {
      const bytes = [24, 16, 8, 0].map((shift) => (number >>> shift) & 255);
      const spellings = [
        `${number}`,
        `0x${number.toString(16)}`,
        bytes.map((byte) => `0${byte.toString(8)}`).join("."),
        `${bytes[0]}.${number % 2 ** 24}`,
        `${bytes.join(".")}.`,
        `[::ffff:${bytes.join(".")}]`,
        `[0:0:0:0:0:FFFF:${(number >>> 16).toString(16)}:${(number & 0xffff).toString(16)}]`,
      ];
      for (const spelling of spellings) expect(parseDestination(spelling, 80)?.host).toBe(bytes.join("."));
    }),
    seeded,
  );
});

test("whatever parses is already in its final spelling", async () => {
  const pieces = fc.constantFrom(..."aZ09._-:[]@/%#\\ *é。１".split(""), "0x", "::", "ffff", "xn--");
  await fc.assert(
    fc.property(fc.string({ unit: pieces, maxLength: 8 }), (text) => {
      const destination = parseDestination(text, 80);
      fc.pre(destination !== undefined);
      expect(destination.host).toMatch(/^[a-z0-9._:-]+$/);
      expect(parseDestination(formatDestination(destination))).toEqual(destination);
    }),
    seeded,
  );
});

test("international names and bare IPv6 addresses can be listed", () => {
  expect(allows("bücher.example", "xn--bcher-kva.example:443")).toBe(true);
  expect(allows("fd00::1", "[FD00:0::1]:443")).toBe(true);
});

test.each([
  "https://a.com",
  "a.com/x",
  "*",
  "a.*.com",
  "*a.com",
  "u@a.com",
  "a.com:0",
  "a.com:70000",
  "*.10.0.0.1",
  "",
])("the config refuses the entry %j", (entry) => {
  const { error } = egressConfigSchema.safeParse({ network: { allow: [entry] } });
  expect(error?.issues[0]).toMatchObject({
    path: ["network", "allow", 0],
    message: expect.stringContaining("must be a host"),
  });
});

test.each([
  [{ network: { forward: { 80: "db:5432" } } }, /1024/],
  [{ network: { forward: { 5432: "db" } } }, /host:port/],
  [{ brokers: { B: { url: "https://u:p@a.com" } } }, /no user/],
  [{ brokers: { B: { url: "https://a.com", auth: "bearer" } } }, /is needed/],
  [{ brokers: { B: { url: "https://a.com", paths: ["v1/messages"] } } }, /must be a path/],
  [{ secrets: { S: { from_env: "ghp-pasted value" } } }, /not the secret itself/],
])("the config refuses %j", (config, message) => {
  expect(egressConfigSchema.safeParse(config).error?.issues[0]?.message).toMatch(message);
});

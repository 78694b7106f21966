import { Duplex } from "node:stream";
import tls from "node:tls";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { readOpening } from "#runner/egress/client-hello.ts";

const seeded = { seed: 1, numRuns: 500 };

function helloFrom(options: tls.ConnectionOptions) {
  return new Promise<Buffer>((resolve) => {
    tls.connect({ ...options, socket: new Duplex({ read() {}, write: resolve }) });
  });
}

const hello = await helloFrom({ servername: "example.com" });

test("finds the name in a real hello, and none where there is none", async () => {
  const named = { kind: "tls", names: ["example.com"] };
  expect(readOpening(await helloFrom({ servername: "example.com", maxVersion: "TLSv1.2" }))).toEqual(named);
  expect(readOpening(await helloFrom({}))).toEqual({ kind: "tls", names: [] });
  expect(readOpening(Buffer.from("SSH-2.0"))).toEqual({ kind: "other" });
});

test("waits for the whole hello, however it is cut into records", async () => {
  const message = hello.subarray(5);
  const cuts = fc.uniqueArray(fc.integer({ min: 1, max: message.length - 1 }));
  await fc.assert(
    fc.property(cuts, fc.nat(), (points, short) => {
      const ends = [...points.toSorted((a, b) => a - b), message.length];
      const parts = ends.map((end, index) => message.subarray(ends[index - 1] ?? 0, end));
      const wire = Buffer.concat(
        parts.flatMap((part) => [Buffer.from([22, 3, 1, part.length >> 8, part.length]), part]),
      );
      expect(readOpening(wire)).toEqual({ kind: "tls", names: ["example.com"] });
      expect(readOpening(wire.subarray(0, short % wire.length))).toBeUndefined();
    }),
    seeded,
  );
});

test("damaged TLS is never taken for another protocol", async () => {
  await fc.assert(
    fc.property(fc.integer({ min: 1, max: 300 }), fc.nat(255), (at, byte) => {
      expect(readOpening(Buffer.from(hello).fill(byte, at, at + 1))?.kind).not.toBe("other");
    }),
    seeded,
  );
  expect(readOpening(Buffer.concat([Buffer.from([21, 3, 3, 0, 2, 1, 0]), hello]))).toEqual({ kind: "malformed" });
});

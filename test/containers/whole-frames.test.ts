import * as fc from "fast-check";
import { expect, test } from "vitest";
import { wholeFrames } from "#containers/shim/whole-frames.ts";
import { FRAME_HEADER_BYTES, HTTP2_SETTINGS, PREFACE_BYTES } from "#protocol/shim.ts";

const { maxFrameSize } = HTTP2_SETTINGS;

function frameOf(length: number, index: number) {
  const frame = Buffer.alloc(FRAME_HEADER_BYTES + length, 255 - index);
  frame.writeUIntBE(length, 0, 3);
  return frame;
}

test("however the bytes arrive, each frame is passed on whole as soon as its last byte has come", async () => {
  const lengths = fc.array(fc.oneof(fc.nat(20), fc.nat(maxFrameSize), fc.constant(maxFrameSize)), { maxLength: 8 });
  const reads = fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 200_000 })));
  const property = fc.property(lengths, reads, (frameLengths, readSizes) => {
    const parts = [Buffer.alloc(PREFACE_BYTES, "P"), ...frameLengths.map(frameOf)];
    const sent = Buffer.concat(parts);
    const ends = parts.map((_, index) => Buffer.concat(parts.slice(0, index + 1)).length);
    const passed: Buffer[] = [];
    const reader = wholeFrames((bytes) => passed.push(bytes));
    for (let at = 0, read = 0; at < sent.length; read++) {
      const room = (reader.buffer as () => Buffer)();
      const count = sent.copy(room, 0, at, at + (readSizes[read] ?? 4096));
      expect(count).toBeGreaterThan(0);
      at += count;
      reader.callback(count, room);
      expect(passed.reduce((sum, { length }) => sum + length, 0)).toBe(ends.findLast((end) => end <= at) ?? 0);
    }
    expect(Buffer.concat(passed).equals(sent)).toBe(true);
  });
  await fc.assert(property, { seed: 1 });
});

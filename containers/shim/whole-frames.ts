/**
 * Gathers what the runner sends into whole HTTP/2 frames. The engine passes bytes on a few KiB at a time, and each piece
 * would otherwise make the whole trip to the agent by itself. The rest of a frame is on its way, so nothing waits longer.
 */
import type { OnReadOpts } from "node:net";
import { FRAME_HEADER_BYTES, HTTP2_SETTINGS, PREFACE_BYTES } from "#protocol/shim.ts";

export function wholeFrames(onFrames: (bytes: Buffer) => void): OnReadOpts {
  const gathered = Buffer.allocUnsafe(2 * (FRAME_HEADER_BYTES + HTTP2_SETTINGS.maxFrameSize));
  let filled = 0;
  let preface = PREFACE_BYTES;

  function endOfWholeFrames(): number {
    if (filled < preface) return 0;
    for (let end = preface; ;) {
      const next =
        end + FRAME_HEADER_BYTES > filled ? Infinity : end + FRAME_HEADER_BYTES + gathered.readUIntBE(end, 3);
      if (next > filled) return end;
      end = next;
    }
  }

  return {
    buffer: () => gathered.subarray(filled),
    callback(bytesRead) {
      filled += bytesRead;
      const end = endOfWholeFrames();
      if (end === 0) return true;
      const frames = Buffer.from(gathered.subarray(0, end));
      filled = gathered.copy(gathered, 0, end, filled);
      preface = 0;
      onFrames(frames);
      return true;
    },
  };
}

/**
 * Catches the forged traffic that node:http2 would swallow for ever. It passes over frames that it does not know, and
 * after some errors it sends GOAWAY and then discards all input without telling anyone.
 */
import { Duplex } from "node:stream";
import { FRAME_HEADER_BYTES, HTTP2_SETTINGS, PREFACE_BYTES } from "#protocol/shim.ts";
import { frameScanner, writeTogether } from "./frames.ts";

const [DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY, WINDOW_UPDATE] = [0, 1, 3, 4, 7, 8];
const SENT_BY_SHIM = new Set([DATA, HEADERS, RST_STREAM, SETTINGS, WINDOW_UPDATE]);

/** Flow control bounds data. Every other frame of an honest shim's answers one of the runner's. */
const ANSWERS_PER_FRAME = 8;

export function guardFrames(stdio: Duplex, onForged: () => void): Duplex {
  let allowance = ANSWERS_PER_FRAME;
  let preface = PREFACE_BYTES;
  let forged = false;
  const scanner = (check: (type: number, length: number) => boolean): ((chunk: Buffer) => void) =>
    frameScanner({
      headerBytes: FRAME_HEADER_BYTES,
      onHeader(header) {
        const length = header.readUIntBE(0, 3);
        forged ||= !check(header.readUInt8(3), length);
        return length;
      },
    });
  const scanSent = scanner((type) => {
    // What the runner sends in reply must not earn the shim more.
    if (type === DATA || type === HEADERS) allowance += ANSWERS_PER_FRAME;
    return type !== GOAWAY;
  });
  const scanReceived = scanner((type, length) => {
    if (type !== DATA || length === 0) allowance--;
    return SENT_BY_SHIM.has(type) && length <= HTTP2_SETTINGS.maxFrameSize && allowance >= 0;
  });

  const guarded = new Duplex({
    read: () => stdio.resume(),
    writev(chunks, done) {
      const pieces = chunks.map(({ chunk }) => chunk as Buffer);
      for (const piece of pieces) {
        scanSent(piece.subarray(preface));
        preface = Math.max(0, preface - piece.length);
      }
      if (forged) onForged();
      // A failed write closes `stdio`, which its owner sees.
      writeTogether(stdio, pieces, () => done());
    },
  });
  stdio.on("data", (chunk: Buffer) => {
    if (stdio.destroyed) return;
    scanReceived(chunk);
    if (forged) onForged();
    else if (!guarded.push(chunk)) stdio.pause();
  });
  return guarded.on("error", () => {});
}

import type { Writable } from "node:stream";

export interface Framing {
  headerBytes: number;
  /** Called once for each frame. Gives the length of its payload. */
  onHeader(header: Buffer): number;
  /** Called with each piece of a payload, as it arrives. */
  onPayload?(header: Buffer, bytes: Buffer): void;
}

/** Follows a stream of length-prefixed frames, wherever its chunks break. Keeps no payload. */
export function frameScanner(framing: Framing): (chunk: Buffer) => void {
  const header = Buffer.alloc(framing.headerBytes);
  let filled = 0;
  let remaining = 0;
  return (chunk) => {
    for (let at = 0; at < chunk.length;) {
      if (remaining > 0) {
        const payload = chunk.subarray(at, at + remaining);
        at += payload.length;
        remaining -= payload.length;
        framing.onPayload?.(header, payload);
        continue;
      }
      const copied = chunk.copy(header, filled, at);
      at += copied;
      filled = (filled + copied) % header.length;
      if (filled === 0) remaining = framing.onHeader(header);
    }
  };
}

/** One system call, and no copy. */
export function writeTogether(sink: Writable, pieces: Buffer[], done: (error?: Error | null) => void): void {
  sink.cork();
  pieces.forEach((piece, index) => sink.write(piece, index === pieces.length - 1 ? done : undefined));
  sink.uncork();
}

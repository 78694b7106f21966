import { Duplex, Transform } from "node:stream";
import { type Channel, Multiplexer } from "#multiplexer/multiplexer.ts";

/** The two ends of a container's stdio. Like real pipes, these never deliver from within a write. */
export function pipes() {
  const pipe = () => new Transform({ transform: (chunk, _, done) => process.nextTick(done, null, chunk) });
  const [out, back] = [pipe(), pipe()];
  return [Duplex.from({ writable: out, readable: back }), Duplex.from({ writable: back, readable: out })].map((end) =>
    end.on("error", () => {}),
  ) as [Duplex, Duplex];
}

/** An honest peer on one end. With `onOpen`, it has the shim's part. */
export function multiplexerOn(end: Duplex, onOpen?: (channel: Channel, purpose: string) => void) {
  const onViolation = () => {
    throw new Error("an honest peer broke the protocol");
  };
  const multiplexer = new Multiplexer(end, { onViolation, onOpen });
  end.on("data", (chunk: Buffer) => multiplexer.receive(chunk));
  return multiplexer;
}

export function frame(type: number, id: number, payload: Uint8Array = Buffer.alloc(0), length = payload.length) {
  const header = Buffer.alloc(9, type);
  header.writeUInt32BE(id, 1);
  header.writeUInt32BE(length, 5);
  return Buffer.concat([header, payload]);
}

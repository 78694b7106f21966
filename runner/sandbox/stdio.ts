/** A container's attached stdio as one Duplex. dockerode's own demultiplexer ignores back-pressure. */
import { Duplex } from "node:stream";
import type Docker from "dockerode";

const HEADER_BYTES = 8;
const STDOUT = 1;

/** Splits the engine's frames: a byte for the stream, three of padding, a length, the payload. Keeps no payload. */
export function frameSplitter(onPayload: (stream: number, bytes: Buffer) => void): (chunk: Buffer) => void {
  const header = Buffer.alloc(HEADER_BYTES);
  let headerBytes = 0;
  let remaining = 0;
  return (chunk) => {
    for (let at = 0; at < chunk.length;) {
      if (remaining > 0) {
        const payload = chunk.subarray(at, at + remaining);
        at += payload.length;
        remaining -= payload.length;
        onPayload(header.readUInt8(0), payload);
        continue;
      }
      const copied = chunk.copy(header, headerBytes, at);
      at += copied;
      headerBytes = (headerBytes + copied) % HEADER_BYTES;
      if (headerBytes === 0) remaining = header.readUInt32BE(4);
    }
  };
}

/** `Container.attach` sends its options as a body too, which the engine may pass on to stdin. */
function hijack(container: Docker.Container): Promise<Duplex> {
  const request = {
    path: `/containers/${container.id}/attach?`,
    method: "POST",
    options: { stream: true, stdin: true, stdout: true, stderr: true },
    file: Buffer.alloc(0),
    hijack: true,
    statusCodes: { 404: "no such container" },
  };
  const { modem } = container as { modem: { dial(request: object, done: (e: Error | null, s: Duplex) => void): void } };
  return new Promise((resolve, reject) =>
    modem.dial(request, (error, socket) => (error ? reject(error) : resolve(socket))),
  );
}

export async function attach(container: Docker.Container, onStderr: (bytes: Buffer) => void): Promise<Duplex> {
  const socket = await hijack(container);
  const stdio = new Duplex({
    read: () => socket.resume(),
    write: (chunk: Buffer, _encoding, done) => socket.write(chunk, done),
    writev: (chunks, done) => socket.write(Buffer.concat(chunks.map(({ chunk }) => chunk as Buffer)), done),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  const split = frameSplitter((stream, bytes) => {
    if (stream !== STDOUT) onStderr(bytes);
    else if (!stdio.push(bytes)) socket.pause();
  });
  const close = (): void => void stdio.destroy();
  socket.on("data", split).on("end", close).on("close", close).on("error", close);
  return stdio.on("error", () => {});
}

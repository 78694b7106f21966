/** A container's attached stdio as one Duplex. dockerode's own demultiplexer ignores back-pressure. */
import { Duplex } from "node:stream";
import type Docker from "dockerode";

const HEADER_BYTES = 8;
const STDOUT = 1;

/** Splits the engine's frames: a byte for the stream, three of padding, a length, the payload. */
export function frameSplitter(onPayload: (stream: number, bytes: Buffer) => void): (chunk: Buffer) => void {
  const header = Buffer.alloc(HEADER_BYTES);
  let filled = 0;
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
      const copied = chunk.copy(header, filled, at);
      at += copied;
      filled = (filled + copied) % HEADER_BYTES;
      if (filled === 0) remaining = header.readUInt32BE(4);
    }
  };
}

/** `Container.attach` sends its options as a body too, which the engine may pass on to stdin. */
function hijack(container: Docker.Container): Promise<Duplex> {
  const request = {
    path: `/containers/${container.id}/attach?`,
    method: "POST",
    // Podman looks for its detach keys even where there is no terminal.
    options: { stream: true, stdin: true, stdout: true, stderr: true, detachKeys: "" },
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
    // One system call, and no copy.
    writev(writes, done) {
      socket.cork();
      writes.forEach(({ chunk }, index) => socket.write(chunk, index === writes.length - 1 ? done : undefined));
      socket.uncork();
    },
    final: (done) => void socket.end(done),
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

import { Duplex } from "node:stream";

/**
 * Shields an HTTP/2 stream from two things that Node's cannot bear (both seen in Node 24.16):
 * - A batch of writes that ends in an empty one, as the HTTP server's do, sends freed memory in place of the batch.
 * - A reset in the same turn as another stream's close sends the process into an endless loop.
 */
export function connectionOver(stream: Duplex): Duplex {
  const isOver = (): boolean => stream.readableEnded && connection.writableEnded;
  const connection: Duplex = new Duplex({
    read: (): void => void stream.resume(),
    writev(writes: { chunk: Buffer }[], done): void {
      const chunks = writes.map(({ chunk }) => chunk);
      const data = chunks.length > 1 ? Buffer.concat(chunks) : chunks[0];
      if (data?.length) stream.write(data, done);
      else done();
    },
    final: (done): void => void stream.end(() => done()),
    destroy(error, done): void {
      if (!isOver() || !stream.writableFinished) setImmediate(() => stream.destroy());
      done(error);
    },
  });
  stream
    .on("data", (chunk: Buffer) => connection.push(chunk) || stream.pause())
    .on("end", () => connection.push(null))
    .on("error", () => connection.destroy())
    .on("close", () => isOver() || connection.destroy());
  return connection.on("error", () => {});
}

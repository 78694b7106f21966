/** Loopback ports whose connections are carried out to the runner, one for each `accept` that it sends. */
import { on, once } from "node:events";
import { createServer, type Socket } from "node:net";
import type { Channel } from "#multiplexer/multiplexer.ts";

const arrivals = new Map<number, AsyncIterator<Socket[], undefined>>();

export async function listen({ ports }: { ports: number[] }): Promise<null> {
  for (const port of ports) {
    const server = createServer({ allowHalfOpen: true, pauseOnConnect: true, noDelay: true });
    server.on("connection", (socket) => socket.on("error", () => {}));
    arrivals.set(port, on(server, "connection") as AsyncIterator<Socket[], undefined>);
    await once(server.listen(port, "127.0.0.1"), "listening");
  }
  return null;
}

export async function accept({ port }: { port: number }, channel: Channel): Promise<void> {
  const socket = (await arrivals.get(port)?.next())?.value?.[0];
  if (!socket) throw new Error(`port ${port} is not open`);
  channel.answer();
  socket.on("error", () => channel.destroy());
  channel.on("close", () => socket.destroySoon());
  socket.pipe(channel).pipe(socket);
}

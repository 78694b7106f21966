/** Speaks HTTP/1.1 with the agent on one connection. */
import { createServer, type IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import type { Exchange } from "./forwarder.ts";
import { Refusal } from "./refusal.ts";

const MAX_PIPELINED = 32;

export type RequestHandler = (exchange: Exchange) => Promise<void>;
export type ConnectHandler = (authority: string) => Promise<void>;

/** Requests are taken one at a time, so that a cap on the agent's connections also caps the work done for it. */
export function serveHttp(client: Duplex, onRequest: RequestHandler, onConnect?: ConnectHandler): void {
  const gone = new AbortController();
  client.once("close", () => gone.abort());
  let queue = Promise.resolve();
  let waiting = 0;
  const enqueue = (work: () => Promise<void>): void => {
    if (++waiting > MAX_PIPELINED) client.destroy();
    queue = queue
      .then(() => (client.destroyed ? undefined : work()))
      .catch(() => void client.destroy())
      .finally(() => waiting--);
  };

  const server = createServer((request, response) => {
    const exchange = { request, response, signal: gone.signal };
    enqueue(() => onRequest(exchange).catch((error: unknown) => Refusal.from(error).answer(response)));
  });
  if (onConnect) {
    server.on("connect", (request: IncomingMessage, _client: Duplex, early: Buffer) => {
      if (early.length > 0) client.unshift(early);
      enqueue(() => onConnect(request.url ?? "").catch((error: unknown) => Refusal.from(error).answerRaw(client)));
    });
  }

  server.emit("connection", client);
  // The server hangs up when the agent does, and work for it can stop then.
  client.once("end", () => client.writableEnded && gone.abort());
  client.resume();
}

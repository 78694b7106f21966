/** Where a runner dials back to make a call for this conversation. A call that a restart cuts off has failed. */
import { RELAY_END, RELAY_FRAME_BYTES, relayResponseSchema, type RelayRequest } from "#protocol/relay.ts";
import { randomHex } from "../../crypto.ts";
import type { Env } from "../../env.ts";
import { poolOf } from "../../pool/stub.ts";
import { RELAY_ORDER_HEADER, type Relay, type RelayOrder } from "../../upstreams/connection.ts";

const DIAL_WITHIN_MS = 15_000;
const BODILESS_STATUSES = new Set([204, 205, 304]);

function exchange(
  socket: WebSocket,
  request: RelayRequest,
  body: string | Uint8Array | undefined,
  signal: AbortSignal,
): Promise<Response> {
  const head = Promise.withResolvers<Response>();
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  let over = false;
  const end = (failure?: unknown): void => {
    if (over) return;
    over = true;
    head.reject(failure);
    (failure ? writer.abort(failure) : writer.close()).catch(() => undefined);
    socket.close(1000);
  };
  const takeHead = (text: string): void => {
    const answer = relayResponseSchema.parse(JSON.parse(text));
    if ("error" in answer) return end(new Error(answer.error));
    head.resolve(new Response(BODILESS_STATUSES.has(answer.status) ? null : readable, answer));
  };
  signal.addEventListener("abort", () => end(signal.reason));
  for (const type of ["close", "error"] as const)
    socket.addEventListener(type, () => end(new Error("the runner's relay broke off")));
  socket.addEventListener("message", ({ data }) => {
    if (data === RELAY_END) end();
    else if (typeof data === "string") takeHead(data);
    else writer.write(new Uint8Array(data as ArrayBuffer)).catch(end);
  });

  // A reader that has gone away is noticed here, even while the upstream is silent.
  writer.closed.catch(end);

  socket.send(JSON.stringify(request));
  const bytes = body instanceof Uint8Array ? body : new TextEncoder().encode(body);
  for (let at = 0; at < bytes.length; at += RELAY_FRAME_BYTES) socket.send(bytes.subarray(at, at + RELAY_FRAME_BYTES));
  socket.send(RELAY_END);
  return head.promise;
}

export class RelayConnections {
  readonly #expected = new Map<string, (socket: WebSocket) => void>();

  /** Takes a runner that dials back, or a Worker's own call. */
  async serve(env: Env, incoming: Request): Promise<Response> {
    const order = incoming.headers.get(RELAY_ORDER_HEADER);
    if (order === null) return this.#accept(new URL(incoming.url).pathname.slice(1));
    const { pool, conversation, request } = JSON.parse(order) as RelayOrder;
    return this.relayThrough(env, pool, conversation)(request, await incoming.bytes(), incoming.signal);
  }

  /** The Worker has checked the runner's token. The id, which only that runner was told, can be used once. */
  #accept(id: string): Response {
    const connect = this.#expected.get(id);
    if (!connect) return new Response(null, { status: 404 });
    this.#expected.delete(id);
    const { 0: client, 1: server } = new WebSocketPair();
    server.binaryType = "arraybuffer";
    server.accept();
    connect(server);
    return new Response(null, { status: 101, webSocket: client });
  }

  relayThrough(env: Env, pool: string, conversation: string): Relay {
    return async (request, body, signal) => {
      const id = conversation + randomHex(16);
      const dialled = Promise.withResolvers<WebSocket | undefined>();
      const timer = setTimeout(() => dialled.resolve(undefined), DIAL_WITHIN_MS);
      this.#expected.set(id, dialled.resolve);
      try {
        const socket = (await poolOf(env, pool).dial(request.agent, id)) && (await dialled.promise);
        if (!socket) throw new Error(`no runner that reaches ${request.agent} answered`);
        if (signal.aborted) socket.close(1000);
        signal.throwIfAborted();
        return await exchange(socket, request, body, signal);
      } finally {
        clearTimeout(timer);
        this.#expected.delete(id);
      }
    };
  }
}

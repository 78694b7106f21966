/** One HTTP/2 connection to a server. */
import type { IncomingMessage } from "node:http";
import http2, { type ClientHttp2Session, constants, type OutgoingHttpHeaders } from "node:http2";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { ready } from "../outbound.ts";
import { Http2Message } from "./message.ts";

/**
 * What a server may send on one stream that the agent has not yet read. It also bounds the bytes in a round trip. Keep it
 * below `COLLECT_EVERY_BYTES` in multiplexer/multiplexer.ts, or a long download makes the runner grow.
 */
const WINDOW_BYTES = 2 * 1024 * 1024;
const MAX_STREAMS = 100;
const MAX_SESSION_MEGABYTES = 64;
const MAX_HEADERS = 1000;

/** The server has promised that it did not act on the request. */
export class StreamRefused extends Error {}

export class Http2Connection {
  readonly #session: ClientHttp2Session;
  readonly #socket: Socket;
  readonly #idle: NodeJS.Timeout;
  #streams = 0;

  /** Waits for the server's settings, which say how many streams it takes. */
  static async over(socket: Socket, idleMs: number): Promise<Http2Connection> {
    const session = http2.connect("http://server", {
      createConnection: () => socket,
      settings: { enablePush: false, initialWindowSize: WINDOW_BYTES },
      maxSessionMemory: MAX_SESSION_MEGABYTES,
      maxHeaderListPairs: MAX_HEADERS,
    });
    session.on("error", () => socket.destroy());
    // After a GOAWAY, Node takes a broken connection for a clean end of all its streams.
    socket.prependListener("error", (error) => session.destroy(error));
    const onClose = (): unknown => session.emit("error", new Error("the server closed the connection"));
    await ready(socket, "remoteSettings", session.once("close", onClose));
    session.setLocalWindowSize(MAX_STREAMS * WINDOW_BYTES);
    return new Http2Connection(session, socket, idleMs);
  }

  private constructor(session: ClientHttp2Session, socket: Socket, idleMs: number) {
    this.#session = session;
    this.#socket = socket;
    this.#idle = setTimeout(() => this.closeIfIdle(), idleMs).unref();
  }

  get hasRoom(): boolean {
    const { closed, destroyed, remoteSettings } = this.#session;
    return !closed && !destroyed && this.#streams < Math.min(MAX_STREAMS, remoteSettings.maxConcurrentStreams ?? 1);
  }

  closeIfIdle(): boolean {
    if (this.#streams > 0) return false;
    this.#session.close();
    // Node would wait for the server to close its side.
    setImmediate(() => this.#socket.destroy());
    return true;
  }

  send(headers: OutgoingHttpHeaders, body: Readable | undefined, signal: AbortSignal): Promise<IncomingMessage> {
    signal.throwIfAborted();
    const cancelled = new AbortController();
    const stream = this.#session.request(headers, { endStream: !body, signal: cancelled.signal });
    // See ../connection.ts for why a reset waits.
    const cancel = (): void => void setImmediate(() => stream.destroyed || cancelled.abort());
    this.#streams++;
    signal.addEventListener("abort", cancel);
    body?.on("error", cancel).pipe(stream);
    // A server may answer, and close the stream, before it has read the body.
    stream.on("aborted", () => body?.unpipe(stream)).on("error", () => {});
    return new Promise((resolve, reject) => {
      stream.once("response", (answer, flags) => {
        const isWhole = (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0 || headers[":method"] === "HEAD";
        const response = new Http2Message(stream, answer, isWhole || answer[":status"] === 304);
        response.statusCode = answer[":status"];
        resolve(response.once("close", cancel));
      });
      stream.once("close", () => {
        this.#streams--;
        this.#idle.refresh();
        signal.removeEventListener("abort", cancel);
        const Failure = stream.rstCode === constants.NGHTTP2_REFUSED_STREAM ? StreamRefused : Error;
        reject(new Failure(`the server closed the stream without an answer (code ${stream.rstCode})`));
      });
    });
  }
}

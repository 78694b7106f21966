/** HTTP/2 to a shim that may be lying: every answer is bounded and checked. */
import http2, { type ClientHttp2Session, type ClientHttp2Stream } from "node:http2";
import type { Duplex } from "node:stream";
import type { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import { HTTP2_SETTINGS, SESSION_WINDOW_BYTES, type ShimCalls, type ShimChannels } from "#protocol/shim.ts";
import { guardFrames } from "./frame-guard.ts";

const MAX_ANSWER_BYTES = 4 * 1024 * 1024;
const MAX_REASON_CHARS = 500;
const MAX_SESSION_MEGABYTES = 32;

/** The shim could not do what it was asked, and is otherwise well. */
export class ShimRefusal extends SallyportError {
  constructor(reason: string) {
    super("sandbox_error", reason.slice(0, MAX_REASON_CHARS));
  }
}

/** Never destroy a stream directly: in the same turn as another's close, that sends node:http2 into an endless loop. */
export function reset(stream: Duplex): void {
  setImmediate(() => stream.destroy());
}

export class ShimSession {
  readonly #session: ClientHttp2Session;
  readonly #stdio: Duplex;
  readonly #ending = new AbortController();
  /** Aborts when the shim can no longer be talked to, with a `SallyportError` as its reason. */
  readonly ended = this.#ending.signal;

  constructor(stdio: Duplex) {
    this.#stdio = stdio.on("close", () => this.end("The container stopped unexpectedly."));
    this.#session = http2.connect("http://shim", {
      createConnection: () => guardFrames(stdio, () => this.#endAsForged()),
      settings: { ...HTTP2_SETTINGS, enablePush: false },
      maxSessionMemory: MAX_SESSION_MEGABYTES,
      maxHeaderListPairs: 8,
    });
    this.#session.once("connect", () => {
      if (!this.#session.destroyed) this.#session.setLocalWindowSize(SESSION_WINDOW_BYTES);
    });
    for (const event of ["error", "goaway", "close"]) this.#session.on(event, () => this.#endAsForged());
  }

  /** Fails every open stream, so that none can be taken for complete. */
  end(why: string): void {
    if (this.ended.aborted) return;
    const error = new SallyportError("sandbox_error", why);
    this.#ending.abort(error);
    this.#stdio.destroy();
    // See `reset`.
    setImmediate(() => this.#session.destroy(error));
  }

  #endAsForged(): unknown {
    this.end("The container broke the sandbox's protocol.");
    return this.ended.reason;
  }

  async call<Name extends keyof ShimCalls>(
    name: Name,
    request: Parameters<ShimCalls[Name]>[0],
    schema: z.ZodType<ReturnType<ShimCalls[Name]>>,
  ): Promise<ReturnType<ShimCalls[Name]>> {
    const stream = this.#request(`/${name}`).end(JSON.stringify(request));
    await this.accepted(stream);
    const answer = await this.#readAnswer(stream);
    try {
      return schema.parse(JSON.parse(answer));
    } catch {
      throw this.#endAsForged();
    }
  }

  channel<Name extends keyof ShimChannels>(name: Name, request: ShimChannels[Name]): ClientHttp2Stream {
    return this.#request(`/${name}?${encodeURIComponent(JSON.stringify(request))}`);
  }

  /** Waits for the shim's verdict on a stream that has just been opened. */
  async accepted(stream: ClientHttp2Stream): Promise<void> {
    const status = await new Promise((resolve) => {
      stream.once("response", (headers) => resolve(headers[":status"])).once("close", resolve);
    });
    if (status === undefined) throw this.#endAsForged();
    if (status !== 200) throw new ShimRefusal(await this.#readAnswer(stream));
  }

  #request(path: string): ClientHttp2Stream {
    this.ended.throwIfAborted();
    return this.#session.request({ ":method": "POST", ":path": path }).on("error", () => {});
  }

  async #readAnswer(stream: ClientHttp2Stream): Promise<string> {
    const chunks: Buffer[] = [];
    let size = 0;
    try {
      for await (const chunk of stream.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        if ((size += chunk.length) > MAX_ANSWER_BYTES) throw new RangeError("the answer is too long");
        chunks.push(chunk);
      }
    } catch {
      throw this.#endAsForged();
    }
    this.ended.throwIfAborted();
    return Buffer.concat(chunks).toString();
  }
}

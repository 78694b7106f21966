/** Calls and channels to a shim that may be lying: every answer is bounded and checked. */
import type { Duplex } from "node:stream";
import type { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import { type Channel, Multiplexer } from "#multiplexer/multiplexer.ts";
import type { ShimCalls, ShimChannels, ShimRequest } from "#protocol/shim.ts";

const MAX_ANSWER_BYTES = 4 * 1024 * 1024;
const MAX_REASON_CHARS = 500;

/** The shim could not do what it was asked, and is otherwise well. */
export class ShimRefusal extends SallyportError {
  constructor(reason: string) {
    super("sandbox_error", reason.slice(0, MAX_REASON_CHARS));
  }
}

export class ShimSession {
  readonly #multiplexer: Multiplexer;
  readonly #stdio: Duplex;
  readonly #ending = new AbortController();
  /** Aborts when the shim can no longer be talked to, with a `SallyportError` as its reason. */
  readonly ended = this.#ending.signal;

  constructor(stdio: Duplex) {
    this.#multiplexer = new Multiplexer(stdio, { onViolation: () => this.#endAsForged() });
    this.#stdio = stdio
      .on("data", (chunk: Buffer) => this.#multiplexer.receive(chunk))
      .on("close", () => this.end("The container stopped unexpectedly."));
  }

  end(why: string): void {
    if (this.ended.aborted) return;
    const error = new SallyportError("sandbox_error", why);
    this.#ending.abort(error);
    this.#multiplexer.destroy(error);
    this.#stdio.destroy();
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
    const channel = this.#open({ call: name }).end(JSON.stringify(request));
    await this.accepted(channel);
    const answer = await this.#readAnswer(channel);
    try {
      return schema.parse(JSON.parse(answer));
    } catch {
      throw this.#endAsForged();
    }
  }

  channel<Name extends keyof ShimChannels>(name: Name, request: ShimChannels[Name]): Channel {
    return this.#open({ channel: name, request });
  }

  /** Waits for the shim's verdict on a channel that has just been opened. */
  async accepted(channel: Channel): Promise<void> {
    const refusal = await channel.answered;
    if (refusal === undefined) throw this.#endAsForged();
    if (!refusal) return;
    channel.destroy();
    throw new ShimRefusal(refusal);
  }

  #open(request: ShimRequest): Channel {
    this.ended.throwIfAborted();
    return this.#multiplexer.open(JSON.stringify(request));
  }

  async #readAnswer(channel: Channel): Promise<string> {
    const chunks: Buffer[] = [];
    let size = 0;
    try {
      for await (const chunk of channel as AsyncIterable<Buffer>) {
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

/**
 * Carries many byte streams over a container's stdio, each with its own back-pressure. node:http2 would do that too, but
 * it cannot be part of a V8 snapshot, and loading it doubles the CPU that a container's shim takes to start.
 *
 * A frame is a byte for its type, four for its stream, four for its payload's length, and the payload. Only the runner
 * opens streams. Each frame of the shim's either uses up credit that the runner gave or may come once for a stream, so
 * a shim that lies can make the runner hold and do no more than an honest one.
 */
import { Duplex, type Writable } from "node:stream";

export const FRAME = {
  /** The runner's first frame. It says what the stream is for. */
  open: 1,
  /** The shim's first: empty if it accepts the stream, and otherwise why not. */
  answer: 2,
  data: 3,
  /** Its sender has no more data, but still reads. */
  end: 4,
  /** Its sender has passed on data, and takes this much more. */
  credit: 5,
  /** Each side's last frame. */
  close: 6,
} as const;

export const HEADER_BYTES = 9;
export const MAX_PAYLOAD_BYTES = 64 * 1024;
/** The credit that each direction of a stream begins with. */
export const WINDOW_BYTES = 1024 * 1024;
/** A frame of data costs this much credit beyond its length, which bounds how many small ones a reader holds. */
const FRAME_COST = 1024;
const LEAST_CREDIT = WINDOW_BYTES / 4;
/**
 * Passing bytes live outside V8's heap, and V8 lets tens of MiB of them die before it looks, and then looks at the whole
 * heap. So where the process has `gc`, the young generation is collected after every so many. Bytes that outlast two such
 * collections leave that generation, so this is more than one transfer keeps queued: at most an HTTP/2 stream's window.
 */
const COLLECT_EVERY_BYTES = 3 * 1024 * 1024;

/** A stream's first write, if it is shorter than this, counts as done at once, so that a request's end leaves with it. */
const SHORT_BYTES = 16 * 1024;

type Send = (type: number, payload?: Buffer, done?: () => void) => void;

/** One stream. If the other side closes it before its `end`, it is destroyed without an `end` event. */
export class Channel extends Duplex {
  /** The shim's verdict: empty if it accepts, or its reason. Undefined if the channel closed without one. */
  readonly answered: Promise<string | undefined>;
  /**
   * Nothing of it is held any more, here or in the output's queue: it is destroyed, and both `close` frames have passed.
   * Whoever opens channels at the shim's pace must count each until then.
   */
  readonly released: Promise<unknown>;
  readonly #closeSent = Promise.withResolvers<void>();
  readonly #closeHeard = Promise.withResolvers<void>();
  readonly #send: Send;
  readonly #resolveAnswer: (answer: string | undefined) => void;
  /** `asked` is the runner's side until the answer comes, and `unanswered` the shim's until it gives one. */
  #phase: "asked" | "unanswered" | "open";
  #hasEnded = false;
  #hasSent = false;
  #isClosed = false;
  #credit = WINDOW_BYTES;
  /** The cost of the data that has come since credit was last given. */
  #owed = 0;
  /** Credit is in the output's queue. No more follows it there, so a peer that does not read soon has none. */
  #isGiving = false;
  #writing: { rest: Buffer; done: () => void } | undefined;

  constructor(send: Send, phase: "asked" | "unanswered") {
    // Credit is given while less than this waits, however many frames that is.
    super({ readableHighWaterMark: FRAME_COST });
    const { promise, resolve } = Promise.withResolvers<string | undefined>();
    this.answered = promise;
    this.#resolveAnswer = resolve;
    this.#send = send;
    this.#phase = phase;
    // Whoever uses a channel learns of its failure from `close`, or from a read.
    this.on("error", () => {});
    const destroyed = new Promise((resolve) => this.once("close", resolve));
    this.released = Promise.all([destroyed, this.#closeSent.promise, this.#closeHeard.promise]);
  }

  get isAnswered(): boolean {
    return this.#phase === "open";
  }

  /** Accepts the channel, or with a reason refuses it. */
  answer(refusal = ""): this {
    this.#phase = "open";
    if (!this.#isClosed) this.#send(FRAME.answer, Buffer.from(refusal).subarray(0, MAX_PAYLOAD_BYTES));
    return this;
  }

  /** Gives false for a frame that an honest peer would not have sent. */
  takeFrame(type: number, payload: Buffer): boolean {
    if (type === FRAME.answer && this.#phase === "asked") {
      this.#phase = "open";
      this.#resolveAnswer(payload.toString());
    } else if (type === FRAME.data && this.#phase !== "asked" && !this.#hasEnded && payload.length > 0) {
      if ((this.#owed += payload.length + FRAME_COST) > WINDOW_BYTES) return false;
      if (!this.destroyed && this.push(payload)) this.#giveCredit();
    } else if (type === FRAME.end && this.#phase !== "asked" && !this.#hasEnded) {
      this.#hasEnded = true;
      if (!this.destroyed) this.push(null);
    } else if (type === FRAME.credit && payload.length === 4 && payload.readUInt32BE() >= LEAST_CREDIT) {
      if ((this.#credit += payload.readUInt32BE()) > WINDOW_BYTES) return false;
      this.#sendData();
    } else if (type === FRAME.close) {
      this.#closeHeard.resolve();
      this.#close();
      // Data that came with its end is still read, unless a write is stuck. Otherwise the reader has one turn for it.
      if (this.#hasEnded && !this.readableEnded && !this.#writing) this.once("end", () => this.destroy());
      else setImmediate(() => this.destroy());
    } else {
      return false;
    }
    return true;
  }

  override _read(): void {
    this.#giveCredit();
  }

  override _writev(writes: { chunk: Buffer }[], done: () => void): void {
    const chunks = writes.map(({ chunk }) => chunk);
    this.#writing = { rest: chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks), done };
    if (this.#isClosed) setImmediate(() => this.destroy());
    else this.#sendData();
  }

  override _final(done: () => void): void {
    if (!this.#isClosed) this.#send(FRAME.end);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#close();
    this.#writing?.done();
    this.#writing = undefined;
    done(error);
  }

  #close(): void {
    if (!this.#isClosed) this.#send(FRAME.close, undefined, this.#closeSent.resolve);
    this.#isClosed = true;
    this.#resolveAnswer(undefined);
  }

  #giveCredit(): void {
    if (this.#owed < LEAST_CREDIT || this.#isClosed || this.#isGiving) return;
    const amount = Buffer.allocUnsafe(4);
    amount.writeUInt32BE(this.#owed);
    this.#owed = 0;
    this.#isGiving = true;
    this.#send(FRAME.credit, amount, () => {
      this.#isGiving = false;
      if (this.readableLength < this.readableHighWaterMark) this.#giveCredit();
    });
  }

  /** Any other than a short first write is done once it has left the process, so credit alone cannot make data pile up here. */
  #sendData(): void {
    for (let write; !this.#isClosed && (write = this.#writing);) {
      if (write.rest.length === 0) {
        this.#writing = undefined;
        return write.done();
      }
      const length = Math.min(write.rest.length, MAX_PAYLOAD_BYTES, this.#credit - FRAME_COST);
      if (length <= 0) return;
      const payload = write.rest.subarray(0, length);
      this.#credit -= length + FRAME_COST;
      write.rest = write.rest.subarray(length);
      if (write.rest.length === 0) this.#writing = undefined;
      const isDoneAtOnce = !this.#hasSent && !this.#writing && length < SHORT_BYTES;
      this.#hasSent = true;
      this.#send(FRAME.data, payload, this.#writing || isDoneAtOnce ? undefined : write.done);
      if (isDoneAtOnce) write.done();
    }
  }
}

interface Hooks {
  /** The other side has broken the protocol. No more of its frames are read. */
  onViolation(): void;
  /** Given by the side that takes streams, which must `answer` each before it writes. */
  onOpen?(channel: Channel, purpose: string): void;
}

export class Multiplexer {
  readonly #output: Writable;
  readonly #hooks: Hooks;
  /** Those whose `close` frame has not come. */
  readonly #channels = new Map<number, Channel>();
  readonly #header = Buffer.alloc(HEADER_BYTES);
  /** The header or the payload that is arriving. A payload is copied, so that it keeps no larger buffer alive. */
  #part: Buffer = this.#header;
  #filled = 0;
  #lastId = 0;
  #passed = 0;
  #isOver = false;

  constructor(output: Writable, hooks: Hooks) {
    this.#output = output;
    this.#hooks = hooks;
  }

  open(purpose: string): Channel {
    const payload = Buffer.from(purpose);
    if (payload.length > MAX_PAYLOAD_BYTES) throw new RangeError("The request is too long for the container.");
    const id = ++this.#lastId;
    this.#send(id, FRAME.open, payload);
    return this.#add(id, "asked");
  }

  /** Takes what the other side sent, wherever its chunks break. Credit bounds it, so reading is never paused. */
  receive(chunk: Buffer): void {
    if ((this.#passed += chunk.length) >= COLLECT_EVERY_BYTES) {
      this.#passed = 0;
      globalThis.gc?.({ type: "minor" });
    }
    for (let at = 0; at < chunk.length && !this.#isOver;) {
      const copied = chunk.copy(this.#part, this.#filled, at);
      at += copied;
      if ((this.#filled += copied) < this.#part.length) return;
      this.#filled = 0;
      if (this.#takePart()) continue;
      this.#isOver = true;
      this.#hooks.onViolation();
    }
  }

  /** Fails every channel that the other side has not closed, so that none can be taken for complete. */
  destroy(error: Error): void {
    this.#isOver = true;
    for (const channel of this.#channels.values()) channel.destroy(error);
    this.#channels.clear();
  }

  #takePart(): boolean {
    const length = this.#header.readUInt32BE(5);
    if (length > MAX_PAYLOAD_BYTES) return false;
    if (this.#part === this.#header && length > 0) {
      this.#part = Buffer.allocUnsafeSlow(length);
      return true;
    }
    const [type, id] = [this.#header.readUInt8(0), this.#header.readUInt32BE(1)];
    const payload = this.#part.subarray(0, length);
    const channel = this.#channels.get(id);
    this.#part = this.#header;
    if (type === FRAME.close) this.#channels.delete(id);
    if (channel) return channel.takeFrame(type, payload);
    if (type !== FRAME.open || !this.#hooks.onOpen) return false;
    this.#hooks.onOpen(this.#add(id, "unanswered"), payload.toString());
    return true;
  }

  #add(id: number, phase: "asked" | "unanswered"): Channel {
    const channel = new Channel((type, payload, done) => this.#send(id, type, payload, done), phase);
    this.#channels.set(id, channel);
    return channel;
  }

  /** The frames of one turn of the event loop leave in one system call. */
  #send(id: number, type: number, payload?: Buffer, done?: () => void): void {
    if (this.#isOver) return;
    const output = this.#output;
    this.#passed += payload?.length ?? 0;
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt8(type, 0);
    header.writeUInt32BE(id, 1);
    header.writeUInt32BE(payload?.length ?? 0, 5);
    if (!output.writableCorked) {
      output.cork();
      setImmediate(() => output.uncork());
    }
    if (payload?.length) output.write(header);
    // A failed write closes the output, which its owner sees.
    output.write(payload?.length ? payload : header, done && ((): void => done()));
  }
}

import { once } from "node:events";
import { Writable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { setImmediate as turn } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { type Channel, FRAME, MAX_PAYLOAD_BYTES, Multiplexer, WINDOW_BYTES } from "#multiplexer/multiplexer.ts";
import { frame, multiplexerOn, pipes } from "#test/support/multiplexers.ts";

function connected(onOpen: (channel: Channel, purpose: string) => void) {
  const [ours, theirs] = pipes();
  multiplexerOn(theirs, onOpen);
  return multiplexerOn(ours);
}

async function rest() {
  for (let turns = 0; turns < 50; turns++) await turn();
}

test("streams come back whole and apart, whatever is written and wherever the pipe breaks it", async () => {
  const size = fc.oneof(fc.nat(20), fc.nat(3 * MAX_PAYLOAD_BYTES), fc.constantFrom(MAX_PAYLOAD_BYTES, WINDOW_BYTES));
  const streams = fc.array(fc.array(size, { maxLength: 5 }), { minLength: 1, maxLength: 4 });
  const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 100_000 })));
  const property = fc.asyncProperty(streams, cuts, async (sizes, reads) => {
    let count = 0;
    const into = (peer: () => Multiplexer) =>
      new Writable({
        writev(writes, done) {
          const bytes = Buffer.concat(writes.map(({ chunk }) => chunk));
          setImmediate(() => {
            for (let at = 0; at < bytes.length;) peer().receive(bytes.subarray(at, (at += reads[count++] ?? 50_000)));
            done();
          });
        },
      });
    const onViolation = vi.fn();
    const onOpen = (channel: Channel) => channel.answer().pipe(channel);
    const [toShim, toRunner] = [into(() => shim), into(() => runner)];
    const runner: Multiplexer = new Multiplexer(toShim, { onViolation });
    const shim: Multiplexer = new Multiplexer(toRunner, { onViolation, onOpen });
    const echoes = sizes.map(async (writes, stream) => {
      const pieces = writes.map((length, index) => Buffer.alloc(length, `${stream}${index}-`));
      const channel = runner.open("echo");
      for (const piece of pieces) channel.write(piece);
      return (await buffer(channel.end())).equals(Buffer.concat(pieces));
    });
    expect(await Promise.all(echoes)).not.toContain(false);
    expect(onViolation).not.toHaveBeenCalled();
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each([
  ["large", 50_000],
  ["single-byte", 1],
])("a stream of %s writes that nobody reads stops at its window, holds up no other, and goes on", async (_, size) => {
  let written = 0;
  let wanted = Infinity;
  const runner = connected(async (channel, purpose) => {
    if (purpose === "short") return void channel.answer().end("through");
    channel.answer();
    for (; written < wanted; written += size) await new Promise((done) => channel.write(Buffer.alloc(size), done));
    channel.end();
  });
  const stalled = runner.open("endless");
  for (let before = -1; before !== written; await rest()) before = written;
  expect(stalled.readableLength).toBeLessThanOrEqual(size > 1 ? WINDOW_BYTES + 2 * MAX_PAYLOAD_BYTES : 2048);
  expect(await text(runner.open("short").end())).toBe("through");
  wanted = 2 * written;
  expect(await buffer(stalled)).toHaveLength(wanted);
});

test("a refusal gives its reason, and a channel that is closed unanswered gives none", async () => {
  const runner = connected((channel, purpose) => (purpose ? channel.answer(purpose) : channel).destroy());
  expect(await Promise.all([runner.open("no such file").answered, runner.open("").answered])).toEqual([
    "no such file",
    undefined,
  ]);
});

test("data that came with its end is read after the close, and a stream that is cut off has no end", async () => {
  const runner = connected((channel, purpose) => {
    if (purpose === "cut") channel.answer().write("a part", () => channel.destroy());
    else channel.answer().end("whole", () => channel.destroy());
  });
  const [whole, cut] = [runner.open("whole"), runner.open("cut")];
  await rest();
  expect(await text(whole)).toBe("whole");
  await expect(text(cut)).rejects.toThrow("Premature close");
});

test("a writer that waits for credit is let go when the reader closes", async () => {
  const runner = connected((channel) => void rest().then(() => channel.answer().destroy()));
  const channel = runner.open("unread");
  const written = new Promise((done) => channel.write(Buffer.alloc(3 * WINDOW_BYTES), done));
  await Promise.all([written, once(channel, "close")]);
  expect(channel.destroyed).toBe(true);
});

const credit = (amount: number) => frame(FRAME.credit, 1, Buffer.from(Uint32Array.of(amount).buffer).reverse());
const [ACCEPT, BYTE] = [frame(FRAME.answer, 1), frame(FRAME.data, 1, Buffer.of(1))];
const FULL = frame(FRAME.data, 1, Buffer.alloc(MAX_PAYLOAD_BYTES));

test.each([
  ["opens a stream", [], frame(FRAME.open, 2)],
  ["names a stream that was never opened", [], frame(FRAME.answer, 2)],
  ["sends a frame of no known type", [ACCEPT], frame(7, 1)],
  ["announces too long a frame", [ACCEPT], frame(FRAME.data, 1, undefined, MAX_PAYLOAD_BYTES + 1)],
  ["sends data before its answer", [], BYTE],
  ["answers twice", [ACCEPT], ACCEPT],
  ["sends empty data", [ACCEPT], frame(FRAME.data, 1)],
  ["sends data after its end", [ACCEPT, frame(FRAME.end, 1)], BYTE],
  ["ends twice", [ACCEPT, frame(FRAME.end, 1)], frame(FRAME.end, 1)],
  ["sends anything after its close", [ACCEPT, frame(FRAME.close, 1)], frame(FRAME.close, 1)],
  ["sends past its window", [ACCEPT, ...Array(15).fill(FULL)], FULL],
  ["sends more small frames than its window pays for", [ACCEPT], Buffer.concat(Array(100_000).fill(BYTE))],
  ["gives credit for more than it was sent", [ACCEPT], credit(WINDOW_BYTES / 2)],
  ["gives credit a little at a time", [ACCEPT], credit(1)],
])("a shim that %s has broken the protocol", (_, honest, forged) => {
  const onViolation = vi.fn();
  const runner = new Multiplexer(new Writable({ write() {} }), { onViolation });
  runner.open("anything").write("request");
  runner.receive(Buffer.concat(honest));
  expect(onViolation).not.toHaveBeenCalled();
  runner.receive(Buffer.concat([forged, forged]));
  expect(onViolation).toHaveBeenCalledOnce();
});

test("a shim that gives credit and reads nothing gets no more than one write", async () => {
  const output = new Writable({ write() {} });
  const runner = new Multiplexer(output, { onViolation() {} });
  const channel = runner.open("download");
  channel.write(Buffer.alloc(WINDOW_BYTES / 2));
  runner.receive(Buffer.concat([ACCEPT, credit(WINDOW_BYTES / 2)]));
  channel.write(Buffer.alloc(WINDOW_BYTES / 2));
  await rest();
  expect(output.writableLength).toBeLessThan(0.51 * WINDOW_BYTES);
});

test("a shim that reads nothing gets no more credit, however fast its data is passed on", async () => {
  const onViolation = vi.fn();
  const output = new Writable({ write() {} });
  const runner = new Multiplexer(output, { onViolation });
  runner.open("stderr").resume();
  runner.receive(ACCEPT);
  for (let sent = 0; sent < 2 * WINDOW_BYTES; sent += MAX_PAYLOAD_BYTES) await turn(runner.receive(FULL));
  expect(onViolation).toHaveBeenCalledOnce();
  expect(output.writableLength).toBeLessThan(100);
});

test("a small frame that waits to be read keeps no larger buffer alive", () => {
  const runner = new Multiplexer(new Writable({ write() {} }), { onViolation() {} });
  const channel = runner.open("unread");
  runner.receive(Buffer.concat([ACCEPT, BYTE]));
  expect(channel.read().buffer.byteLength).toBe(1);
});

test("a write to a stream that the other side has ended and closed destroys it, though its data is unread", async () => {
  const channel = connected((theirs) => theirs.answer().end("unread", () => theirs.destroy())).open("gone");
  await rest();
  expect(channel.destroyed).toBe(false);
  channel.write("late");
  await channel.released;
});

test("short writes do not pile up for a shim that reads nothing", async () => {
  const output = new Writable({ write() {} });
  const channel = new Multiplexer(output, { onViolation() {} }).open("keys");
  for (let writes = 0; writes < 1000; writes++) channel.write(Buffer.alloc(100));
  await rest();
  expect(output.writableLength).toBeLessThan(17 * 1024);
});

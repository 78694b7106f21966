import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { Duplex, Readable } from "node:stream";
import { setImmediate as turn } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { limitsSchema } from "#protocol/config/limits.ts";
import { type Channel, FRAME } from "#multiplexer/multiplexer.ts";
import { collectArtifacts } from "#runner/files/artifacts.ts";
import { Spool } from "#runner/files/spool.ts";
import { ShimClient } from "#runner/sandbox/shim-client.ts";
import { ShimSession } from "#runner/sandbox/shim-session.ts";
import { frame, multiplexerOn, pipes } from "#test/support/multiplexers.ts";

function endless() {
  return new Readable({
    read(this: Readable) {
      this.push(Buffer.alloc(65_536, " "));
    },
  });
}

/** Well-formed frames whose content is up to the test. */
function clientOf(answer: (name: string, stream: Channel) => void) {
  const [ours, theirs] = pipes();
  multiplexerOn(theirs, (channel, purpose) => answer(purpose, channel.resume().answer()));
  const session = new ShimSession(ours);
  onTestFinished(() => session.end("The test is over."));
  return new ShimClient(session, { env: {} });
}

test.each([
  ["never ends", (stream: Channel) => endless().pipe(stream)],
  ["is not JSON", (stream: Channel) => stream.end("{")],
  ["is broken off", (stream: Channel) => stream.destroy()],
  ["lists too much", (stream: Channel) => stream.end(`{"more":false,"entries":[${"0,".repeat(1e6)}0]}`)],
])("an answer that %s ends the session", async (_, answer) => {
  const client = clientOf((_name, stream) => answer(stream));
  await expect(client.list("/", 10)).rejects.toThrow("broke the sandbox's protocol");
  await expect(client.killAll()).rejects.toThrow("broke the sandbox's protocol");
});

test("forged names and sizes are refused, and nothing of them stays on the runner's disk", async () => {
  const names = ["../up", "/etc/passwd", "a/../../b", "C:/x", "endless", "good", "good", "short"];
  const entries = names.map((name) => ({ name, kind: "file", size: 2 }));
  const client = clientOf((name, stream) => {
    if (name.includes("endless")) endless().pipe(stream);
    else if (name.includes("good")) stream.end("ok");
    else
      stream.end(
        name.includes("list") ? JSON.stringify({ entries, more: false }) : name.includes("killAll") ? "null" : "x",
      );
  });
  const folder = await mkdtemp(path.join(tmpdir(), "sallyport-spool-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const spool = new Spool(path.join(folder, "run"));
  const { artifacts, rejected } = await collectArtifacts(client, spool, limitsSchema.parse({}));
  await spool.clear();
  expect([artifacts.map(({ name }) => name), rejected.length]).toEqual([["good"], 7]);
  expect(await readdir(folder)).toEqual([]);
});

test("any frames at all end a call with a sandbox error", async () => {
  const anyFrame = fc
    .tuple(fc.nat(7), fc.constantFrom(1, 1, 1, 0, 2), fc.uint8Array({ maxLength: 12 }))
    .map(([type, id, payload]) => frame(type, id, payload));
  const property = fc.asyncProperty(fc.array(anyFrame, { maxLength: 8 }), async (frames) => {
    const [ours, theirs] = pipes();
    const call = new ShimClient(new ShimSession(ours), { env: {} }).list("/", 1);
    theirs.resume().write(Buffer.concat(frames));
    setTimeout(() => ours.destroy(), 2);
    await expect(call).rejects.toMatchObject({ code: "sandbox_error" });
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a stream that is reset while others are open ends them all", async () => {
  const client = clientOf((name, stream) => name.includes("list") && stream.destroy());
  const others = await Promise.all(["a", "b", "c"].map((name) => client.readFile(name)));
  await expect(client.list("/", 1)).rejects.toThrow("broke the sandbox's protocol");
  for (const other of others) await expect(other.toArray()).rejects.toThrow("broke the sandbox's protocol");
});

test.each(["never closes them", "reads nothing"])(
  "a shim that makes connections and %s gets a bounded number",
  async (how) => {
    let isReading = true;
    const ours = new Duplex({ read() {}, write: (_chunk, _encoding, done) => isReading && done() });
    const session = new ShimSession(ours);
    onTestFinished(() => session.end("The test is over."));
    let connections = 0;
    const listening = new ShimClient(session, { env: {} }).listen(
      [80],
      (_, connection) => (connections++, connection.destroy()),
    );
    ours.push(Buffer.concat([frame(FRAME.answer, 1), frame(FRAME.data, 1, Buffer.from("null")), frame(FRAME.end, 1)]));
    await listening;
    isReading = how !== "reads nothing";
    for (let id = 2; id < 500 && !session.ended.aborted; id++) {
      ours.push(Buffer.concat([frame(FRAME.answer, id), ...(isReading ? [] : [frame(FRAME.close, id)])]));
      await turn();
    }
    expect([connections, String(session.ended.reason)]).toEqual([128, expect.stringContaining("broke the sandbox's")]);
  },
);

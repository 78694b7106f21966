import { mkdtemp, readdir, rm } from "node:fs/promises";
import http2, { type ServerHttp2Stream } from "node:http2";
import { tmpdir } from "node:os";
import path from "node:path";
import { Duplex, Readable, Transform } from "node:stream";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { limitsSchema } from "#protocol/config/limits.ts";
import { collectArtifacts } from "#runner/files/artifacts.ts";
import { Spool } from "#runner/files/spool.ts";
import { ShimClient } from "#runner/sandbox/shim-client.ts";
import { ShimSession } from "#runner/sandbox/shim-session.ts";

function endless() {
  return new Readable({
    read(this: Readable) {
      this.push(Buffer.alloc(65_536, " "));
    },
  });
}

/** Like real pipes, these never deliver from within a write. */
function pipes() {
  const pipe = () => new Transform({ transform: (chunk, _, done) => void setImmediate(done, null, chunk) });
  const [out, back] = [pipe(), pipe()];
  return [Duplex.from({ writable: out, readable: back }), Duplex.from({ writable: back, readable: out })].map((end) =>
    end.on("error", () => {}),
  );
}

/** Well-formed HTTP/2 whose content is up to the test. */
function clientOf(answer: (name: string, stream: ServerHttp2Stream) => void) {
  const [ours, theirs] = pipes();
  const server = http2.performServerHandshake(theirs).on("error", () => {});
  server.on("stream", (stream, headers) => {
    (stream as ServerHttp2Stream)
      .on("error", () => {})
      .resume()
      .respond();
    answer(decodeURIComponent(headers[":path"]!), stream as ServerHttp2Stream);
  });
  const session = new ShimSession(ours);
  onTestFinished(() => session.end("The test is over."));
  return new ShimClient(session, { env: {} });
}

test.each([
  ["never ends", (stream: ServerHttp2Stream) => endless().pipe(stream)],
  ["is not JSON", (stream: ServerHttp2Stream) => stream.end("{")],
  ["is broken off", (stream: ServerHttp2Stream) => stream.close(http2.constants.NGHTTP2_CANCEL)],
  ["lists too much", (stream: ServerHttp2Stream) => stream.end(`{"more":false,"entries":[${"0,".repeat(1e6)}0]}`)],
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
    else stream.end(name === "/list" ? JSON.stringify({ entries, more: false }) : name === "/killAll" ? "null" : "x");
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
  const frame = fc
    .tuple(fc.nat(10), fc.nat(255), fc.nat(3), fc.uint8Array({ maxLength: 12 }))
    .map(([type, flags, id, payload]) => Buffer.from([0, 0, payload.length, type, flags, 0, 0, 0, id, ...payload]));
  const settings = Buffer.from([0, 0, 0, 4, 0, 0, 0, 0, 0]);
  const property = fc.asyncProperty(fc.array(frame, { maxLength: 8 }), async (frames) => {
    const [ours, theirs] = pipes();
    const call = new ShimClient(new ShimSession(ours), { env: {} }).list("/", 1);
    theirs.resume().write(Buffer.concat([settings, ...frames]));
    setTimeout(() => ours.destroy(), 2);
    await expect(call).rejects.toMatchObject({ code: "sandbox_error" });
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a stream that is reset while others are open ends them all", async () => {
  const client = clientOf((name, stream) => name === "/list" && stream.destroy());
  const others = await Promise.all(["a", "b", "c"].map((name) => client.readFile(name)));
  await expect(client.list("/", 1)).rejects.toThrow("broke the sandbox's protocol");
  for (const other of others) await expect(other.toArray()).rejects.toThrow("broke the sandbox's protocol");
});

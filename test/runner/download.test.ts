import type { IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import type { Job } from "#protocol/job.ts";
import { Gateway } from "#runner/link/gateway.ts";
import { startService } from "#test/support/http-service.ts";

const FILE = Buffer.alloc(10_000, "x");

/** Downloads `FILE`, and at the first try has the connection time out before anything is read. */
async function downloadSlowly(bytesAtFirst: number) {
  const service = await startService();
  onTestFinished(service.stop);
  service.handle = ({ response }) => {
    const sent = service.requests.length === 1 ? bytesAtFirst : FILE.length;
    response.writeHead(200, { "content-length": FILE.length }).write(FILE.subarray(0, sent));
  };
  const gateway = new Gateway(service.url, "made-up", {}, pino({ level: "silent" }));
  async function read(body: IncomingMessage) {
    if (service.requests.length === 1) {
      await expect.poll(() => body.readableLength).toBe(bytesAtFirst);
      body.socket.emit("timeout");
      await new Promise(setImmediate);
    }
    return buffer(body);
  }
  const bytes = await gateway.download({ token: "made-up" } as Job, "files/0", read, new AbortController().signal);
  return { size: bytes.length, tries: service.requests.length };
}

test("a download that has all arrived stays whole, however long its reader takes", async () => {
  expect(await downloadSlowly(FILE.length)).toEqual({ size: FILE.length, tries: 1 });
});

test("one that goes silent halfway is made again", async () => {
  expect(await downloadSlowly(FILE.length / 2)).toEqual({ size: FILE.length, tries: 2 });
});

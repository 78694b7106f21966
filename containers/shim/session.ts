/** The shim holds no secret and no policy: it does what the runner asks, over stdio. */
import http2 from "node:http2";
import { Duplex } from "node:stream";
import { HTTP2_SETTINGS, PATHS, SESSION_WINDOW_BYTES } from "#protocol/shim.ts";
import { stockPipes } from "./pipes.ts";
import { serve } from "./serve.ts";

// Anywhere else, `killAll` would end all of a user's processes.
if (!process.execPath.startsWith(`${PATHS.shim}/`)) throw new Error("The shim runs only in a sandbox.");

// The container ends with the shim, so a runner that dies leaves nothing running.
const exit = (): never => process.exit(0);
process.stdin.on("end", exit).on("error", exit);

void stockPipes();

// `Duplex.from` would join the chunks that wait, which copies every byte once more.
const stdio = new Duplex({
  read: () => process.stdin.resume(),
  write: (chunk: Buffer, _encoding, done) => process.stdout.write(chunk, done),
});
process.stdin.on("data", (chunk) => stdio.push(chunk) || process.stdin.pause());
process.stdout.on("error", exit);
const session = http2.performServerHandshake(stdio, { settings: HTTP2_SETTINGS, maxSessionMemory: 1024 });
session.setLocalWindowSize(SESSION_WINDOW_BYTES);
session.on("close", exit).on("error", exit);
session.on("stream", (stream, headers) => void serve(stream as http2.ServerHttp2Stream, headers[":path"] ?? ""));

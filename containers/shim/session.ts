/** The shim holds no secret and no policy: it does what the runner asks, over stdio. */
import http2 from "node:http2";
import { Socket } from "node:net";
import { Duplex } from "node:stream";
import { HTTP2_SETTINGS, PATHS, SESSION_WINDOW_BYTES } from "#protocol/shim.ts";
import { notePassing } from "./garbage.ts";
import { stockPipes } from "./pipes.ts";
import { serve } from "./serve.ts";
import { wholeFrames } from "./whole-frames.ts";

// Anywhere else, `killAll` would end all of a user's processes.
if (!process.execPath.startsWith(`${PATHS.shim}/`)) throw new Error("The shim runs only in a sandbox.");

// The container ends with the shim, so a runner that dies leaves nothing running.
const exit = (): never => process.exit(0);

// HTTP/2's windows bound what arrives, so reading is never paused.
const stdio = new Duplex({
  read() {},
  write(chunk: Buffer, _encoding, done) {
    notePassing(chunk);
    process.stdout.write(chunk, done);
  },
});
function receive(frames: Buffer): void {
  notePassing(frames);
  stdio.push(frames);
}
const stdin = new Socket({ fd: 0, readable: true, onread: wholeFrames(receive) });
stdin.on("end", exit).on("error", exit).resume();
process.stdout.on("error", exit);

void stockPipes();

const session = http2.performServerHandshake(stdio, { settings: HTTP2_SETTINGS, maxSessionMemory: 1024 });
session.setLocalWindowSize(SESSION_WINDOW_BYTES);
session.on("close", exit).on("error", exit);
session.on("stream", (stream, headers) => void serve(stream as http2.ServerHttp2Stream, headers[":path"] ?? ""));

/** Starts, feeds, signals and reaps the runner's processes. */
import { spawn as spawnChild } from "node:child_process";
import { once } from "node:events";
import { closeSync, readSync, writeFile } from "node:fs";
import { Socket } from "node:net";
import { type Duplex, PassThrough, type Readable } from "node:stream";
import type { Channel } from "#multiplexer/multiplexer.ts";
import type { Exit, ShimCalls } from "#protocol/shim.ts";
import { heldArgv, passedThrough } from "./held.ts";
import { takePipes } from "./pipes.ts";

interface Running {
  pid: number;
  stdin: Socket;
  stdout: Readable;
  stderr: Readable;
  exit: Promise<Exit>;
  /** Of a held process. */
  gate?: Duplex;
  /** Rejects if a held process cannot run its program. */
  ran?: Promise<void>;
}

/** The most that Linux lets an unprivileged process put in a pipe. */
const MAX_PIPE_BYTES = 1024 * 1024;

/** By the runner's id. What is asked about a process may come before it has started, and fails if its start does. */
const processes = new Map<number, PromiseWithResolvers<Running>>();

function slotOf(id: number): PromiseWithResolvers<Running> {
  const slot = processes.get(id) ?? Promise.withResolvers<Running>();
  processes.set(id, slot);
  return slot;
}

/** What is in the pipe now. The descriptor does not block, so an empty pipe is an error. */
function readWaiting(descriptor: number): Buffer {
  const buffer = Buffer.allocUnsafe(MAX_PIPE_BYTES);
  try {
    return buffer.subarray(0, readSync(descriptor, buffer));
  } catch {
    return Buffer.alloc(0);
  }
}

/** All that was written until `exit`. A background process may hold the pipe open for ever, so its end is not awaited. */
function outputUntil(exit: Promise<Exit>, descriptor: number): Readable {
  const source = new Socket({ fd: descriptor, readable: true, writable: false });
  const output = new PassThrough();
  source.pipe(output, { end: false });
  void exit.then(() => {
    source.unpipe(output);
    for (let chunk: unknown; (chunk = source.read()) !== null;) output.write(chunk);
    output.end(source.destroyed ? undefined : readWaiting(descriptor));
    // A survivor that writes on must not die of a broken pipe.
    source.resume();
  });
  return output;
}

type SpawnRequest = Parameters<ShimCalls["spawn"]>[0];

async function start(request: SpawnRequest): Promise<Running> {
  const { argv, env, cwd, held } = request;
  const [command = "", ...args] = held ? heldArgv(argv, env) : argv;
  const { stdin, stdout, stderr } = await takePipes();
  const theirs = [stdin.read, stdout.write, stderr.write];
  const child = spawnChild(command, args, { env, cwd, stdio: held ? [...theirs, "pipe"] : theirs, detached: true });
  for (const descriptor of theirs) closeSync(descriptor);
  const exit = new Promise<Exit>((resolve) => child.on("exit", (code, signal) => resolve({ code, signal })));
  if (child.pid === undefined) {
    for (const descriptor of [stdin.write, stdout.read, stderr.read]) closeSync(descriptor);
    const [error] = (await once(child, "error")) as [Error];
    throw error;
  }
  // When memory runs out the kernel should pick the agent, and leave the shim to say so.
  writeFile(`/proc/${child.pid}/oom_score_adj`, "1000", () => {});
  const gate = child.stdio[3] as Duplex | undefined;
  const ran = gate && passedThrough(gate);
  ran?.catch(() => {});
  return {
    pid: child.pid,
    stdin: new Socket({ fd: stdin.write, readable: false, writable: true }),
    stdout: outputUntil(exit, stdout.read),
    stderr: outputUntil(exit, stderr.read),
    exit,
    gate,
    ran,
  };
}

export async function spawn(request: SpawnRequest): Promise<null> {
  const { resolve, promise } = slotOf(request.id);
  resolve(start(request));
  await promise;
  return null;
}

export function forgetProcesses(): void {
  processes.clear();
}

export async function wait({ id }: { id: number }): Promise<Exit> {
  const { ran, exit } = await slotOf(id).promise;
  await ran;
  return exit;
}

export async function gate({ id }: { id: number }, channel: Channel): Promise<void> {
  const running = await slotOf(id).promise;
  channel
    .answer()
    .end()
    .on("data", (line: Buffer) => running.gate?.write(line));
}

export async function stdio({ id }: { id: number }, channel: Channel): Promise<void> {
  const { stdin, stdout } = await slotOf(id).promise;
  channel.answer();
  // A program need not read its input.
  stdin.on("error", () => channel.unpipe(stdin).resume());
  channel.pipe(stdin);
  stdout.pipe(channel);
}

export async function stderr({ id }: { id: number }, channel: Channel): Promise<void> {
  const output = (await slotOf(id).promise).stderr;
  channel.answer();
  output.pipe(channel.resume());
}

function killIfAlive(target: number, name: string): null {
  try {
    process.kill(target, name);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
  return null;
}

export async function signal(request: { id: number; signal: string }): Promise<null> {
  return killIfAlive(-(await slotOf(request.id).promise).pid, request.signal);
}

export function killAll(): null {
  return killIfAlive(-1, "SIGKILL");
}

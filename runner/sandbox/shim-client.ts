/** The shim's operations, as adapters see them. */
import { type Duplex, PassThrough, Readable, type Transform } from "node:stream";
import { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import { type Listing, PATHS } from "#protocol/shim.ts";
import type { AgentProcess, Command, Sandbox } from "../adapters/adapter.ts";
import { ShimRefusal, type ShimSession } from "./shim-session.ts";

export interface ProcessDefaults {
  env: Record<string, string>;
  /** Every process's stdout and stderr go through one of these. */
  outputFilter?: () => Transform;
}

/** Each may hold a window of unread bytes. Further connections wait in the container. */
const MAX_CONNECTIONS_PER_PORT = 128;

const nothing = z.null();
const exitSchema = z.object({
  code: z.int().nullable(),
  signal: z
    .string()
    .regex(/^SIG\w{1,16}$/)
    .nullable(),
});
const entrySchema = z.object({
  name: z.string(),
  kind: z.enum(["file", "link", "special", "unreadable"]),
  size: z.int().nonnegative(),
});

let lastProcessId = 0;

function cannotStart(program: string | undefined, refusal: string): SallyportError {
  const failed = (why: string, hint?: string): SallyportError =>
    new SallyportError("sandbox_error", `The command ${JSON.stringify(program)} cannot be started: ${why}.`, hint);
  if (refusal.includes("EACCES")) return failed("it is not an executable file");
  if (!refusal.includes("ENOENT")) return failed(refusal);
  return failed(
    "the image has no such program, or not the interpreter that its #! line names",
    "`command` is one program, and its arguments go in `args`. A script needs Unix line endings.",
  );
}

/** A reader may destroy this, as it must not the channel. It fails unless the channel's data came to its end. */
function outputOf(channel: Duplex, output: Transform): Readable {
  const failIfCut = (): void => {
    if (!channel.readableEnded) output.destroy(channel.errored ?? new Error("the container broke it off"));
  };
  if (channel.destroyed) failIfCut();
  else channel.once("close", failIfCut);
  return channel.pipe(output.on("error", () => {}));
}

export class ShimClient implements Sandbox {
  readonly #shim: ShimSession;
  readonly #defaults: ProcessDefaults;

  constructor(shim: ShimSession, defaults: ProcessDefaults) {
    this.#shim = shim;
    this.#defaults = defaults;
  }

  spawn(command: Command): Promise<AgentProcess> {
    return this.#spawn(++lastProcessId, command);
  }

  /**
   * Does all of starting a process but run its program, which waits for `release`. If the program then cannot be run,
   * `exit` rejects.
   */
  async hold(command: Command): Promise<{ process: AgentProcess; release: () => void }> {
    const id = ++lastProcessId;
    const process = await this.#spawn(id, command, true);
    const gate = this.#shim.channel("gate", { id }).resume();
    return { process, release: () => void gate.end("\n") };
  }

  async #spawn(id: number, { argv, env, cwd = PATHS.workspace }: Command, held?: boolean): Promise<AgentProcess> {
    const explain = (error: unknown): never => {
      throw error instanceof ShimRefusal ? cannotStart(argv[0], error.message) : error;
    };
    const request = { id, argv, env: { ...this.#defaults.env, ...env }, cwd, held };
    const spawned = this.#shim.call("spawn", request, nothing).catch(explain);
    // If the session has ended, the next line throws the same error.
    spawned.catch(() => {});
    const stdio = this.#shim.channel("stdio", { id });
    const stderr = this.#shim.channel("stderr", { id }).end();
    const exit = this.#shim.call("wait", { id }, exitSchema).catch(explain);
    exit.catch(() => {});
    const stdin = new PassThrough();
    stdin.pipe(stdio);
    await spawned;
    return {
      stdin,
      stdout: this.#output(stdio),
      stderr: this.#output(stderr),
      exit,
      signal: async (signal) => {
        await this.#shim.call("signal", { id, signal }, nothing);
      },
    };
  }

  #output(channel: Duplex): Readable {
    return outputOf(channel, this.#defaults.outputFilter?.() ?? new PassThrough());
  }

  async killAll(): Promise<void> {
    await this.#shim.call("killAll", null, nothing);
  }

  async writeFile(path: string, content: string | Uint8Array | AsyncIterable<Uint8Array>, mode = 0o644): Promise<void> {
    const channel = this.#shim.channel("write", { path, mode });
    const source = Readable.from(content instanceof Uint8Array ? [content] : content, { objectMode: false });
    const sourceFailure = new Promise((_, reject) => source.on("error", reject));
    // An abandoned channel ends the session, so a source that fails closes it in the ordinary way.
    source.on("error", () => channel.end()).pipe(channel);
    try {
      await Promise.race([sourceFailure, this.#shim.accepted(channel).finally(() => channel.destroy())]);
    } finally {
      source.destroy();
    }
  }

  async readFile(path: string): Promise<Readable> {
    const channel = this.#shim.channel("read", { path }).end();
    await this.#shim.accepted(channel);
    return outputOf(channel, new PassThrough()).on("close", () => channel.destroy());
  }

  list(path: string, limit: number): Promise<Listing> {
    const schema = z.object({ entries: z.array(z.unknown()).max(limit).pipe(z.array(entrySchema)), more: z.boolean() });
    return this.#shim.call("list", { path, limit }, schema);
  }

  async link(path: string, target: string): Promise<void> {
    await this.#shim.call("link", { path, target }, nothing);
  }

  async listen(ports: number[], onConnection: (port: number, connection: Duplex) => void): Promise<void> {
    await this.#shim.call("listen", { ports }, nothing);
    for (const port of ports) {
      this.#acceptForever(port, onConnection).catch(() => this.#shim.end("The container's ports stopped working."));
    }
  }

  async #acceptForever(port: number, onConnection: (port: number, connection: Duplex) => void): Promise<never> {
    let open = 0;
    let freed: (() => void) | undefined;
    for (;;) {
      if (open >= MAX_CONNECTIONS_PER_PORT) await new Promise<void>((resolve) => (freed = resolve));
      const connection = this.#shim.channel("accept", { port });
      void connection.released.then(() => {
        open--;
        freed?.();
      });
      open++;
      await this.#shim.accepted(connection);
      onConnection(port, connection);
    }
  }
}

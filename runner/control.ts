/**
 * A running runner listens on a Unix socket in `control/` in its state folder. The socket is the folder's lock, which the
 * kernel frees however the runner ends. Other commands send the runner small JSON requests over it. Only the owner may
 * enter `control/`, so nobody else can connect.
 */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, rename, rm, rmdir, symlink } from "node:fs/promises";
import { createServer, type IncomingMessage, request, type Server, type ServerResponse } from "node:http";
import { connect, type Socket } from "node:net";
import path from "node:path";
import { json } from "node:stream/consumers";
import { errorBodySchema, messageOf, SallyportError } from "#protocol/errors.ts";

/** `signal` aborts when the caller has gone. A `SallyportError` reaches the caller whole. */
export type ControlHandler = (body: unknown, signal: AbortSignal) => unknown;

export interface Control {
  /** Answers `callRunner` for this name, with what the handler returns or resolves to. */
  serve(name: string, handler: ControlHandler): void;
  /** Cuts off requests under way, and frees the state folder. */
  close(): Promise<void>;
}

const FOLDER = "control";
/** What macOS allows; Linux allows 107. */
const MAX_SOCKET_PATH_BYTES = 103;
const MAX_REQUEST_BYTES = 1024 * 1024;

function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException).code ?? "");
}

/** A path too long for a socket is reached through a short link, which is needed only while binding or connecting. */
async function withShortPath<Result>(file: string, use: (address: string) => Promise<Result>): Promise<Result> {
  if (Buffer.byteLength(file) <= MAX_SOCKET_PATH_BYTES) return use(file);
  const links = await mkdtemp("/tmp/sallyport-");
  try {
    await symlink(path.dirname(file), path.join(links, "to"));
    return await use(path.join(links, "to", path.basename(file)));
  } finally {
    await rm(links, { recursive: true });
  }
}

/** Connects to the folder's runner, if it has one. A socket that nobody listens on is from a crash, and is removed. */
async function dial(stateDir: string): Promise<Socket | undefined> {
  const folder = path.resolve(stateDir, FOLDER);
  const names = await readdir(folder).catch((error: unknown) => {
    if (hasCode(error, "ENOENT")) return [];
    throw new SallyportError("conflict", `Cannot read ${folder}: ${messageOf(error)}`, "Run this as its owner.");
  });
  for (const file of names.map((name) => path.join(folder, name))) {
    try {
      return await withShortPath(file, async (address) => {
        const socket = connect(address);
        await once(socket, "connect");
        return socket.on("error", () => {});
      });
    } catch (error) {
      if (!hasCode(error, "ECONNREFUSED", "ENOENT", "ENOTSOCK")) throw error;
      await rm(file, { force: true });
    }
  }
  return undefined;
}

export async function refuseIfRunnerUses(stateDir: string): Promise<void> {
  if (!(await dial(stateDir))?.destroy()) return;
  const hint = "Stop it first, or choose another folder with --state.";
  throw new SallyportError("conflict", `A runner is using ${stateDir}.`, hint);
}

/**
 * The socket listens in a draft folder, which is then renamed to `control/`. A rename fails while its target holds a
 * file, and no two sockets share a name. So of runners that start at once, one wins and none removes the winner's socket.
 */
async function lock(stateDir: string, server: Server): Promise<string> {
  const name = randomBytes(6).toString("hex");
  const folder = path.resolve(stateDir, FOLDER);
  const draft = `${folder}-${name}`;
  await mkdir(draft, { mode: 0o700 });
  try {
    await withShortPath(path.join(draft, name), (address) => once(server.listen(address), "listening"));
    for (;;) {
      try {
        await rename(draft, folder);
        return path.join(folder, name);
      } catch (error) {
        if (!hasCode(error, "ENOTEMPTY", "EEXIST")) throw error;
      }
      await refuseIfRunnerUses(stateDir);
    }
  } catch (error) {
    server.close();
    await rm(draft, { recursive: true, force: true });
    if (error instanceof SallyportError) throw error;
    const hint = "A state folder must be on a file system that can hold a Unix socket.";
    throw new SallyportError("internal", `Cannot lock ${stateDir}: ${messageOf(error)}`, hint);
  }
}

async function answer(
  handler: ControlHandler | undefined,
  incoming: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const gone = new AbortController();
  response.on("close", () => response.writableFinished || gone.abort());
  try {
    const body = await json(incoming);
    if (!handler) {
      throw new SallyportError("not_found", "The runner does not know this request.", "Restart it with this release.");
    }
    response.end(JSON.stringify((await handler(body, gone.signal)) ?? null));
  } catch (error) {
    const { status, detail } =
      error instanceof SallyportError ? error : new SallyportError("internal", messageOf(error));
    response.writeHead(status).end(JSON.stringify({ error: detail }));
  }
}

/** Takes the state folder for this runner, or refuses because another has it. */
export async function openControl(stateDir: string): Promise<Control> {
  const handlers = new Map<string | undefined, ControlHandler>();
  const server = createServer((incoming, response) => void answer(handlers.get(incoming.url), incoming, response));
  const socketFile = await lock(stateDir, server.unref());
  return {
    serve: (name, handler) => void handlers.set(`/${encodeURIComponent(name)}`, handler),
    async close() {
      server.close().closeAllConnections();
      // What cannot be removed does no harm, and the folder may be the next runner's already.
      await rm(socketFile).catch(() => {});
      await rmdir(path.dirname(socketFile)).catch(() => {});
    },
  };
}

/** Asks the runner that uses the state folder, and waits as long as it takes. Without one, rejects with `no_runner`. */
export async function callRunner(
  stateDir: string,
  name: string,
  body: unknown,
  signal?: AbortSignal,
): Promise<unknown> {
  const text = JSON.stringify(body ?? null);
  if (Buffer.byteLength(text) > MAX_REQUEST_BYTES) {
    throw new SallyportError("too_large", `A request to the runner may have ${MAX_REQUEST_BYTES} bytes.`);
  }
  const socket = await dial(stateDir);
  if (!socket) {
    const hint = "Start one with `sallyport runner` or `sallyport up`, or name its folder with --state.";
    throw new SallyportError("no_runner", `No runner is using ${stateDir}.`, hint);
  }
  try {
    const options = { method: "POST", path: `/${encodeURIComponent(name)}`, signal, createConnection: () => socket };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(options, resolve).on("error", reject).end(text);
    });
    const result = await json(response);
    if (response.statusCode !== 200) throw SallyportError.from(errorBodySchema.parse(result).error);
    return result;
  } catch (error) {
    if (!hasCode(error, "ECONNRESET", "EPIPE")) throw error;
    throw new SallyportError("runner_lost", "The runner stopped before it answered.");
  } finally {
    socket.destroy();
  }
}

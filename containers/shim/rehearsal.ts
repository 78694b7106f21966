/**
 * Plays the runner's part in a short job, before the snapshot is taken. V8 compiles a function when it is first called,
 * and without this every container would do that again, much of it while its job waits.
 */
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { type Channel, Multiplexer } from "#multiplexer/multiplexer.ts";
import { PATHS, type ShimCalls, type ShimChannels, type ShimRequest } from "#protocol/shim.ts";
import { SHELL } from "./pipes.ts";
import { forgetProcesses } from "./processes.ts";
import { serve } from "./serve.ts";
import { forgetLayers } from "./snapshots/saved.ts";

const FOLDER = `${PATHS.shim}/rehearsal`;

function multiplexerOn(socket: Socket, onOpen?: (channel: Channel, purpose: string) => void): Multiplexer {
  const multiplexer = new Multiplexer(socket, { onViolation: () => process.exit(1), onOpen });
  socket.setNoDelay().on("data", (chunk: Buffer) => multiplexer.receive(chunk));
  return multiplexer;
}

async function playJob(runner: Multiplexer): Promise<void> {
  const ask = (request: ShimRequest, input: string | Buffer): Promise<Buffer> =>
    buffer(runner.open(JSON.stringify(request)).end(input));
  const call = <Name extends keyof ShimCalls>(name: Name, ...[request]: Parameters<ShimCalls[Name]>): Promise<Buffer> =>
    ask({ call: name }, JSON.stringify(request));
  const channel = <Name extends keyof ShimChannels>(
    name: Name,
    request: ShimChannels[Name],
    input: string | Buffer = "input\n",
  ): Promise<Buffer> => ask({ channel: name, request }, input);

  await call("listen", { ports: [] });
  await channel("write", { path: `${FOLDER}/file`, mode: 0o644 });
  const argv = [...SHELL, 'read -r line; echo "$line"'];
  const id = 1;
  const spawned = call("spawn", { id, argv, env: { PATH: "/" }, cwd: "/", held: true });
  const streams = (["stdio", "stderr", "gate"] as const).map((name) => channel(name, { id }));
  await Promise.all([spawned, ...streams, call("wait", { id })]);
  await call("list", { path: FOLDER, limit: 1 });
  await channel("read", { path: `${FOLDER}/file` });

  const roots = [FOLDER];
  await call("survey", { roots, guide: { path: "", original: "" }, afresh: true });
  await channel("unpack", { roots }, await channel("pack", { merge: false }));
}

/** A snapshot can hold no open handle, so this leaves none. */
export async function rehearse(): Promise<void> {
  const server = createServer((socket) => multiplexerOn(socket, (channel, purpose) => void serve(channel, purpose)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const socket = connect((server.address() as AddressInfo).port, "127.0.0.1");
  await playJob(multiplexerOn(socket));
  forgetProcesses();
  // Its files belong to no session.
  forgetLayers();
  await rm(FOLDER, { recursive: true });
  socket.end();
  server.close();
}

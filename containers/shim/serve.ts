/** Hands each HTTP/2 stream to its operation. */
import type { ServerHttp2Stream } from "node:http2";
import { json } from "node:stream/consumers";
import type { ShimCalls, ShimChannels } from "#protocol/shim.ts";
import { empty, link, list, read, write } from "./files.ts";
import { accept, listen } from "./listeners.ts";
import { killAll, signal, spawn, stderr, stdio, wait } from "./processes.ts";
import { adopt, survey } from "./snapshots/survey.ts";

type Call<Name extends keyof ShimCalls> = (
  ...request: Parameters<ShimCalls[Name]>
) => ReturnType<ShimCalls[Name]> | Promise<ReturnType<ShimCalls[Name]>>;

type Channel<Name extends keyof ShimChannels> = (
  request: ShimChannels[Name],
  stream: ServerHttp2Stream,
) => void | Promise<void>;

const calls: { [Name in keyof ShimCalls]: Call<Name> } = {
  listen,
  spawn,
  wait,
  signal,
  killAll,
  list,
  link,
  empty,
  survey,
  adopt,
};
const channels: { [Name in keyof ShimChannels]: Channel<Name> } = {
  stdio,
  stderr,
  read,
  write,
  accept,
  // Loaded when first needed, so that a warm shim holds neither tar nor zlib.
  pack: async (request, stream) => (await import("./snapshots/pack.ts")).pack(request, stream),
  unpack: async (request, stream) => (await import("./snapshots/unpack.ts")).unpack(request, stream),
};

export async function serve(stream: ServerHttp2Stream, path: string): Promise<void> {
  stream.on("error", () => {});
  const [name, query] = path.slice(1).split("?");
  try {
    if (query === undefined) {
      const answer = await calls[name as keyof ShimCalls](
        (await json(stream.iterator({ destroyOnReturn: false }))) as never,
      );
      stream.respond();
      stream.end(JSON.stringify(answer));
    } else {
      await channels[name as keyof ShimChannels](JSON.parse(decodeURIComponent(query)) as never, stream);
    }
  } catch (error) {
    if (stream.destroyed || stream.closed || stream.headersSent) return void stream.destroy(error as Error);
    stream.respond({ ":status": 400 });
    stream.resume().end((error as Error).message);
  }
}

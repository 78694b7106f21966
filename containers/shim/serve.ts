/** Hands each channel to its operation. */
import { json } from "node:stream/consumers";
import type { Channel } from "#multiplexer/multiplexer.ts";
import type { ShimCalls, ShimChannels, ShimRequest } from "#protocol/shim.ts";
import { empty, link, list, read, write } from "./files.ts";
import { accept, listen } from "./listeners.ts";
import { gate, killAll, signal, spawn, stderr, stdio, wait } from "./processes.ts";
import { pack } from "./snapshots/pack.ts";
import { adopt, survey } from "./snapshots/survey.ts";
import { unpack } from "./snapshots/unpack.ts";

type Call<Name extends keyof ShimCalls> = (
  ...request: Parameters<ShimCalls[Name]>
) => ReturnType<ShimCalls[Name]> | Promise<ReturnType<ShimCalls[Name]>>;

type Carry<Name extends keyof ShimChannels> = (request: ShimChannels[Name], channel: Channel) => void | Promise<void>;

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
const channels: { [Name in keyof ShimChannels]: Carry<Name> } = {
  stdio,
  stderr,
  gate,
  read,
  write,
  accept,
  pack,
  unpack,
};

export async function serve(channel: Channel, purpose: string): Promise<void> {
  try {
    const asked = JSON.parse(purpose) as ShimRequest;
    if ("channel" in asked) return await channels[asked.channel](asked.request as never, channel);
    const answer = await calls[asked.call]((await json(channel.iterator({ destroyOnReturn: false }))) as never);
    channel.answer().end(JSON.stringify(answer));
  } catch (error) {
    if (!channel.isAnswered) channel.answer((error as Error).message || "it failed");
    channel.destroy();
  }
}

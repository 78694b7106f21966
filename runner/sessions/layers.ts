/** Moves a session's layers between its container and the gateway, and decides what the next one holds. */
import type { Readable } from "node:stream";
import { z } from "zod";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { Survey, SurveyRequest } from "#protocol/shim.ts";
import type { Spool } from "../files/spool.ts";
import type { Transfer } from "../files/transfers.ts";
import type { LayerCache } from "./layer-cache.ts";
import { type Memory, START_AFRESH } from "./memory.ts";
import type { Snapshots } from "./snapshots.ts";

/** Past this many, the next layer holds everything and replaces them. */
const FOLD_AT_LAYERS = 48;
const MAX_LAYERS = 64;
/** Saving this much again costs less than restoring one more layer would. */
const CHEAP_BYTES = 64 * 1024;

export type Stack = Pick<Memory, "layers" | "bytes" | "topBytes">;

export interface LayerContext {
  transfer: Transfer;
  spool: Spool;
  snapshots: Snapshots;
  /** Left out where no copy may be kept. */
  cache?: LayerCache;
}

/** The folders that a session's layers hold. */
export interface SessionFolders {
  state: string[];
  workspace: string[];
  guide: SurveyRequest["guide"];
}

/**
 * The first layer is usually the largest, and goes into the container as it arrives. The others wait on disk meanwhile. A
 * layer whose copy or download breaks off is unpacked again from its start, over what it had left.
 */
export async function restoreLayers(context: LayerContext, folders: SessionFolders, layers: string[]): Promise<void> {
  const { transfer, spool, snapshots, cache } = context;
  const { gateway, job, signal } = transfer;
  const unpack = (layer: Readable): Promise<void> => snapshots.unpack([...folders.state, ...folders.workspace], layer);
  const download = <Value>(id: string, use: (body: Readable) => Promise<Value>): Promise<Value> =>
    gateway.download(job, `blobs/${id}`, use, signal);
  const restore = async (id: string): Promise<void> => {
    if (!(await cache?.read(job, id, unpack, signal))) await download(id, unpack);
  };
  const [first = "", ...rest] = layers;
  const unpacked = restore(first);
  // The cap may have been lowered since, so it is not applied to what was saved under the old one.
  const fetched = rest.map(async (id) =>
    cache?.has(job, id) ? undefined : download(id, (body) => spool.add(body, Infinity)),
  );
  try {
    const [, ...spooled] = await Promise.all([unpacked, ...fetched]);
    for (const [index, id] of rest.entries()) await (spooled[index] ? unpack(spooled[index].open()) : restore(id));
  } catch (error) {
    await Promise.allSettled([unpacked, ...fetched]);
    signal.throwIfAborted();
    throw new SallyportError("sandbox_error", `The session could not be restored: ${messageOf(error)}`, START_AFRESH);
  }
}

async function addLayer(context: LayerContext, onto: Stack, bytes: number, merge = false): Promise<Stack> {
  const { transfer, spool, snapshots, cache } = context;
  const { gateway, job, signal } = transfer;
  let stack = onto;
  // A merged layer is empty if the turn took back all that the top one held.
  if (bytes > 0 || merge) {
    const layer = await spool.add(await snapshots.pack(merge), job.limits.session_bytes - onto.bytes);
    const answer = await gateway.upload(job, "blobs/0", { ...layer, type: "application/zstd" }, signal);
    const { id } = z.object({ id: z.string() }).parse(answer);
    await cache?.keep(job, id, layer);
    const topBytes = Math.max(bytes, layer.size);
    stack = { layers: [...onto.layers, id], bytes: onto.bytes + topBytes, topBytes };
  }
  snapshots.inStep = true;
  return stack;
}

/**
 * The next layer takes the top one's place if that at most doubles it, or adds only a little. Otherwise small turns would
 * pile up, and so would the copies of a file that every turn rewrites, such as an agent's transcript.
 */
function planLayer(before: Stack, { changed, merged }: Survey): { onto: Stack; bytes: number; merge: boolean } {
  const { layers, bytes, topBytes } = before;
  const canMerge = merged !== undefined && topBytes !== undefined;
  if (canMerge && merged - changed <= Math.max(changed, CHEAP_BYTES))
    return { onto: { layers: layers.slice(0, -1), bytes: bytes - topBytes }, bytes: merged, merge: true };
  return { onto: before, bytes: changed, merge: false };
}

/**
 * `saved` says how much fitted under the cap. What did not stays as the last turn that fitted left it, as the workspace
 * does with `stateOnly`.
 */
export async function saveLayer(
  context: LayerContext,
  { state, workspace, guide }: SessionFolders,
  before: Stack,
  stateOnly: boolean,
): Promise<Stack & { saved: "all" | "state" | "nothing" }> {
  const { snapshots } = context;
  const cap = context.transfer.job.limits.session_bytes;
  const roots = [...state, ...workspace];
  const fits = (onto: Stack, bytes: number, maxLayers: number): boolean =>
    bytes === 0 || (onto.bytes + bytes <= cap && onto.layers.length < maxLayers);

  const found = await snapshots.survey({ roots, guide, afresh: false });
  const { onto, bytes, merge } = planLayer(before, found);
  if (!stateOnly && snapshots.inStep && fits(onto, bytes, FOLD_AT_LAYERS)) {
    return { ...(await addLayer(context, onto, bytes, merge)), saved: "all" };
  }
  if (!stateOnly && found.total <= cap) {
    const whole = await snapshots.survey({ roots, guide, afresh: true });
    return { ...(await addLayer(context, { layers: [], bytes: 0 }, whole.changed)), saved: "all" };
  }
  const { inStep } = snapshots;
  const alone = await snapshots.survey({ roots: state, guide, afresh: !inStep });
  if (!fits(before, alone.changed, MAX_LAYERS)) return { ...before, saved: "nothing" };
  const stack = await addLayer(context, before, alone.changed);
  snapshots.inStep = inStep;
  return { ...stack, saved: "state" };
}

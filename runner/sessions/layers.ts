/** Moves a session's layers between its container and the gateway, and decides what the next one holds. */
import type { Readable } from "node:stream";
import { z } from "zod";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { SurveyRequest } from "#protocol/shim.ts";
import type { Spool } from "../files/spool.ts";
import type { Transfer } from "../files/transfers.ts";
import type { LayerCache } from "./layer-cache.ts";
import { type Memory, START_AFRESH } from "./memory.ts";
import type { Snapshots } from "./snapshots.ts";

/** Past this many, the next layer holds everything and replaces them. */
const FOLD_AT_LAYERS = 48;
const MAX_LAYERS = 64;

export type Stack = Pick<Memory, "layers" | "bytes">;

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

async function addLayer(context: LayerContext, onto: Stack, bytes: number): Promise<Stack> {
  const { transfer, spool, snapshots, cache } = context;
  const { gateway, job, signal } = transfer;
  let layers = onto.layers;
  if (bytes > 0) {
    const layer = await spool.add(await snapshots.pack(), job.limits.session_bytes - onto.bytes);
    const answer = await gateway.upload(job, "blobs/0", { ...layer, type: "application/zstd" }, signal);
    const { id } = z.object({ id: z.string() }).parse(answer);
    await cache?.keep(job, id, layer);
    layers = [...layers, id];
    bytes = Math.max(bytes, layer.size);
  }
  snapshots.inStep = true;
  return { layers, bytes: onto.bytes + bytes };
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
  const fits = (changed: number, maxLayers: number): boolean =>
    changed === 0 || (before.bytes + changed <= cap && before.layers.length < maxLayers);

  const { total, changed } = await snapshots.survey({ roots, guide, afresh: false });
  if (!stateOnly && snapshots.inStep && fits(changed, FOLD_AT_LAYERS)) {
    return { ...(await addLayer(context, before, changed)), saved: "all" };
  }
  if (!stateOnly && total <= cap) {
    const whole = await snapshots.survey({ roots, guide, afresh: true });
    return { ...(await addLayer(context, { layers: [], bytes: 0 }, whole.changed)), saved: "all" };
  }
  const { inStep } = snapshots;
  const alone = await snapshots.survey({ roots: state, guide, afresh: !inStep });
  if (!fits(alone.changed, MAX_LAYERS)) return { ...before, saved: "nothing" };
  const stack = await addLayer(context, before, alone.changed);
  snapshots.inStep = inStep;
  return { ...stack, saved: "state" };
}

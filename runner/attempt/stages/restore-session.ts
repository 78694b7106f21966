/** Puts the session's saved files into a container that does not have them yet. */
import { PATHS } from "#protocol/shim.ts";
import { sessionFolders } from "../../agents/session-folders.ts";
import { restoreLayers } from "../../sessions/layers.ts";
import type { Memory } from "../../sessions/memory.ts";
import type { AttemptContext } from "../context.ts";
import type { Taken } from "./take-container.ts";

export async function restoreSession(
  context: AttemptContext,
  { container, holdsSession }: Taken,
  memory: Memory,
): Promise<void> {
  const { snapshots } = container;
  const folders = sessionFolders(container.blueprint);
  context.limit(context.job.limits.runner_grace_ms, "sandbox_error", "The run's session was not restored in time.");
  if (container.hasServed) await snapshots.empty([PATHS.inputs, PATHS.artifacts]);
  if (holdsSession || !folders || memory.layers.length === 0) return;
  await container.vacate(folders.state);
  const { spool, layerCache: cache } = context;
  await restoreLayers({ transfer: context, spool, snapshots, cache }, folders, memory.layers);
}

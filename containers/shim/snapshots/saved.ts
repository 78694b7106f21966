/** What a session's layers hold, as far as this container has packed or unpacked them. */

/** For each path in the layers, a signature of its file as it was then. */
export const saved = new Map<string, string>();

/** Each path that one layer writes or removes, and whether the layers under it hold that path. */
export type LayerPaths = Map<string, boolean>;

let top: LayerPaths | undefined;

/** Of the layer that is being packed or unpacked. A second try at unpacking goes on with those of the first. */
let unfinished: LayerPaths = new Map();

/** Undefined unless this container has seen all of the top layer. */
export function topPaths(): LayerPaths | undefined {
  return top;
}

/** The next layer is to take the top one's place, and so begins with its paths. */
export function reopenTop(): void {
  unfinished = new Map(top);
}

export function noteWritten(path: string, signature: string): void {
  if (!unfinished.has(path)) unfinished.set(path, saved.has(path));
  saved.set(path, signature);
}

/** A layer removes only what those under it hold, even where an earlier try at unpacking has taken the path out of `saved`. */
export function noteRemoved(path: string): void {
  if (!unfinished.has(path)) unfinished.set(path, true);
  saved.delete(path);
}

/** `isAllNoted` is false if the layer has paths that were passed over. */
export function finishLayer(isAllNoted = true): void {
  top = isAllNoted ? unfinished : undefined;
  unfinished = new Map();
}

export function forgetLayers(): void {
  saved.clear();
  finishLayer(false);
}

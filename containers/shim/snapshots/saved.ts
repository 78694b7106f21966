/** What a session's layers hold, as far as this container has packed or unpacked them. */

/** For each path in the layers, a signature of its file as it was then. */
export const saved = new Map<string, string>();

/** Each path that one layer writes or removes, and whether the layers under it hold that path. */
type Touched = Map<string, boolean>;

/** The top layer's paths. It is empty where this container has not seen that layer. */
export let top: Touched = new Map();

/** The paths of the layer that is being packed or unpacked. A second try at unpacking one goes on with those of the first. */
let unfinished: Touched = new Map();

/** The unfinished layer writes `path`, or with no signature removes it. */
export function note(path: string, signature?: string): void {
  if (!unfinished.has(path)) unfinished.set(path, saved.has(path));
  if (signature === undefined) saved.delete(path);
  else saved.set(path, signature);
}

/** The next layer is to take the top one's place, and so begins with its paths. */
export function reopenTop(): void {
  unfinished = top;
}

export function finishLayer(): void {
  [top, unfinished] = [unfinished, new Map<string, boolean>()];
}

export function forgetLayers(): void {
  for (const paths of [saved, top, unfinished]) paths.clear();
}

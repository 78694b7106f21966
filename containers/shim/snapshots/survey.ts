/** Finds what has changed since the last layer, from metadata alone. */
import { lstatSync, readdirSync, readFileSync, type Stats } from "node:fs";
import type { Survey, SurveyRequest } from "#protocol/shim.ts";
import { forgetLayers, type LayerPaths, saved, topPaths } from "./saved.ts";

const TAR_BLOCK_BYTES = 512;
const OWNER_READS = 0o400;

/** A name need not be UTF-8, so paths are held with one character for each byte. */
export const bytesOf = (path: string): Buffer => Buffer.from(path, "latin1");
export const pathOf = (text: string): string => Buffer.from(text).toString("latin1");

/** The paths that a layer is to write and to remove. */
interface Contents {
  changed: string[];
  removed: string[];
}

/** What the last survey found: the next layer as it would be `alone` on the top one, and `merged` in that one's place. */
export const pending: { alone: Contents; merged?: Contents } = { alone: { changed: [], removed: [] } };

export function signatureOf(stats: Stats): string {
  return stats.isDirectory() ? `${stats.mode}` : `${stats.mode} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}`;
}

export function isUnder(roots: string[], path: string): boolean {
  return roots.some((root) => path === root || path.startsWith(`${root}/`));
}

/** Follows no link, and passes over sockets, pipes and what cannot be read. */
function walk(path: string, visit: (path: string, stats: Stats) => void): void {
  try {
    const stats = lstatSync(bytesOf(path));
    if (stats.isFile() || stats.isSymbolicLink() || stats.isDirectory()) visit(path, stats);
    if (stats.isDirectory()) for (const name of readdirSync(bytesOf(path), "latin1")) walk(`${path}/${name}`, visit);
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).syscall) throw error;
  }
}

function isUntouched({ path, original }: SurveyRequest["guide"], stats: Stats): boolean {
  return stats.isFile() && stats.size === lstatSync(original).size && readFileSync(path).equals(readFileSync(original));
}

/** Space for a header, and for a name too long to fit in it. */
function costOf(path: string, size: number): number {
  return 3 * TAR_BLOCK_BYTES + 2 * path.length + size;
}

/** The next layer with all that the top one holds. `paths` are those that are there now, each folder before its files. */
function mergedWith(top: LayerPaths, alone: Contents, paths: Map<string, number>): Contents {
  const changed = new Set(alone.changed);
  // It must remove only what the layers under it hold. Earlier releases remove whatever it names, even through a link.
  const goneFromTop = [...top].filter(([path, isHeldBelow]) => isHeldBelow && !paths.has(path));
  return {
    changed: [...paths.keys()].filter((path) => changed.has(path) || top.has(path)),
    removed: [...goneFromTop.map(([path]) => path), ...alone.removed.filter((path) => !top.has(path))],
  };
}

export function survey(request: SurveyRequest): Survey {
  if (request.afresh) forgetLayers();
  const roots = request.roots.map(pathOf);
  /** The size of each path that is there now. */
  const sizes = new Map<string, number>();
  const changed: string[] = [];
  let top = topPaths();
  for (const root of roots) {
    walk(root, (path, stats) => {
      if (path === request.guide.path && isUntouched(request.guide, stats)) return;
      sizes.set(path, stats.isFile() ? stats.size : 0);
      if (saved.get(path) !== signatureOf(stats)) changed.push(path);
      // The top layer must stay, since it has the last copy that could be read.
      if (!(stats.mode & OWNER_READS) && top?.has(path)) top = undefined;
    });
  }
  const removed = [...saved.keys()].filter((path) => !sizes.has(path) && isUnder(roots, path));
  pending.alone = { changed, removed };
  pending.merged = top && changed.length + removed.length > 0 ? mergedWith(top, pending.alone, sizes) : undefined;
  const costOfAll = (paths: string[]): number =>
    paths.reduce((sum, path) => sum + costOf(path, sizes.get(path) ?? 0), 0);
  const bytesFor = (layer: Contents): number => costOfAll(layer.changed) + costOfAll(layer.removed);
  return {
    total: costOfAll([...sizes.keys()]),
    changed: bytesFor(pending.alone),
    merged: pending.merged && bytesFor(pending.merged),
  };
}

export function adopt(request: SurveyRequest): null {
  survey({ ...request, afresh: true });
  for (const path of pending.alone.changed) saved.set(path, signatureOf(lstatSync(bytesOf(path))));
  return null;
}

/** Finds what has changed since the last layer, from metadata alone. */
import { lstatSync, readdirSync, readFileSync, type Stats } from "node:fs";
import type { Survey, SurveyRequest } from "#protocol/shim.ts";
import { forgetLayers, saved, top } from "./saved.ts";

const TAR_BLOCK_BYTES = 512;

/** A name need not be UTF-8, so paths are held with one character for each byte. */
export const bytesOf = (path: string): Buffer => Buffer.from(path, "latin1");
export const pathOf = (text: string): string => Buffer.from(text).toString("latin1");

/** The paths that a layer is to write and to remove. */
interface Contents {
  changed: string[];
  removed: string[];
}

/** What the last survey found: the next layer as it would be `alone` on the top one, and `merged` in that one's place. */
export const pending: Record<"alone" | "merged", Contents> = {
  alone: { changed: [], removed: [] },
  merged: { changed: [], removed: [] },
};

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

export function survey(request: SurveyRequest): Survey {
  const roots = request.roots.map(pathOf);
  /** The size of each path that is there now. */
  const present = new Map<string, number>();
  const changed = new Set<string>();
  if (request.afresh) forgetLayers();
  for (const root of roots) {
    walk(root, (path, stats) => {
      if (path === request.guide.path && isUntouched(request.guide, stats)) return;
      present.set(path, stats.isFile() ? stats.size : 0);
      if (saved.get(path) !== signatureOf(stats)) changed.add(path);
    });
  }
  const paths = [...present.keys()];
  const isGone = (path: string): boolean => !present.has(path) && isUnder(roots, path);
  const removed = [...saved.keys()].filter(isGone);
  pending.alone = { changed: [...changed], removed };
  pending.merged = {
    changed: paths.filter((path) => changed.has(path) || top.has(path)),
    // Only what the lower layers hold. Earlier releases remove whatever is named, even through a link in those layers.
    removed: [...new Set([...top.keys(), ...removed])].filter((path) => isGone(path) && (top.get(path) ?? true)),
  };
  const bytesFor = (contents: Contents): number =>
    [...contents.changed, ...contents.removed].reduce((sum, path) => sum + costOf(path, present.get(path) ?? 0), 0);
  return {
    total: bytesFor({ changed: paths, removed: [] }),
    changed: bytesFor(pending.alone),
    merged: top.size > 0 ? bytesFor(pending.merged) : undefined,
  };
}

export function adopt(request: SurveyRequest): null {
  survey({ ...request, afresh: true });
  for (const path of pending.alone.changed) saved.set(path, signatureOf(lstatSync(bytesOf(path))));
  return null;
}

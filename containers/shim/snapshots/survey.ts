/** Finds what has changed since the last layer, from metadata alone. */
import { lstatSync, readdirSync, readFileSync, type Stats } from "node:fs";
import type { Survey, SurveyRequest } from "#protocol/shim.ts";

const TAR_BLOCK_BYTES = 512;

/** A name need not be UTF-8, so paths are held with one character for each byte. */
export const bytesOf = (path: string): Buffer => Buffer.from(path, "latin1");
export const pathOf = (text: string): string => Buffer.from(text).toString("latin1");

/** What the layers so far hold: a signature for each path. */
export const saved = new Map<string, string>();

/** What the last survey found, for the layer that follows it. */
export const pending = { changed: [] as string[], removed: [] as string[] };

/** After the shim's rehearsal, whose files belong to no session. */
export function forgetLayers(): void {
  saved.clear();
  pending.changed = [];
}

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
  const present = new Set<string>();
  const found: Survey = { total: 0, changed: 0 };
  if (request.afresh) saved.clear();
  pending.changed = [];
  for (const root of roots) {
    walk(root, (path, stats) => {
      if (path === request.guide.path && isUntouched(request.guide, stats)) return;
      const cost = costOf(path, stats.isFile() ? stats.size : 0);
      present.add(path);
      found.total += cost;
      if (saved.get(path) === signatureOf(stats)) return;
      found.changed += cost;
      pending.changed.push(path);
    });
  }
  pending.removed = [...saved.keys()].filter((path) => !present.has(path) && isUnder(roots, path));
  for (const path of pending.removed) found.changed += costOf(path, 0);
  return found;
}

export function adopt(request: SurveyRequest): null {
  survey({ ...request, afresh: true });
  for (const path of pending.changed) saved.set(path, signatureOf(lstatSync(bytesOf(path))));
  return null;
}

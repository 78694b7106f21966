/** Takes a run's files out of its container. One that cannot be taken is named with the reason, and the rest still go. */
import type { Limits } from "#protocol/config/limits.ts";
import { messageOf } from "#protocol/errors.ts";
import { MAX_REJECTED_ARTIFACTS } from "#protocol/job.ts";
import type { FileInfo, RejectedFile } from "#protocol/run.ts";
import { type FolderEntry, PATHS } from "#protocol/shim.ts";
import type { Sandbox } from "../adapters/adapter.ts";
import { sniffType } from "./sniff.ts";
import type { Spool, Spooled } from "./spool.ts";

export type SpooledArtifact = FileInfo & Pick<Spooled, "open">;

export interface Collected {
  artifacts: SpooledArtifact[];
  rejected: RejectedFile[];
}

const MAX_LISTED = 1000;
const MAX_NAME_CHARS = 1024;
const MAX_SEGMENT_BYTES = 255;
const UNPRINTABLE = /[\p{Cc}\p{Cs}\p{Bidi_Control}]/gu;

const NOT_A_FILE = {
  link: "it is a symbolic link",
  special: "it is not a regular file",
  unreadable: "it cannot be read",
};

/** A name ends up in paths on other people's machines, Windows among them, and in their terminals. */
export function isSafeName(name: string): boolean {
  const safeSegment = (segment: string): boolean =>
    !/^[. ]*$/.test(segment) && Buffer.byteLength(segment) <= MAX_SEGMENT_BYTES;
  const safeText = name.length <= MAX_NAME_CHARS && !/\\|^[a-z]:/i.test(name) && name.search(UNPRINTABLE) === -1;
  return safeText && name.split("/").every(safeSegment);
}

function whyRefused({ name, kind, size }: FolderEntry, taken: FileInfo[], limits: Limits): string | undefined {
  if (kind !== "file") return NOT_A_FILE[kind];
  if (!isSafeName(name)) return "its name is not a safe relative path";
  if (taken.some((file) => file.name === name)) return "another file has the same name";
  if (size > limits.file_bytes) return `it is larger than the limit of ${limits.file_bytes} bytes for a file`;
  if (taken.length >= limits.files) return `a run may return at most ${limits.files} files`;
  const total = taken.reduce((sum, file) => sum + file.size, size);
  const tooMuch = total > limits.total_file_bytes;
  return tooMuch ? `a run's files may be at most ${limits.total_file_bytes} bytes in all` : undefined;
}

async function take(sandbox: Sandbox, spool: Spool, { name, size }: FolderEntry): Promise<SpooledArtifact> {
  const { start, ...file } = await spool.add(await sandbox.readFile(`${PATHS.artifacts}/${name}`), size);
  if (file.size !== size) throw new Error("its size changed");
  return { name, type: await sniffType(name, start), ...file };
}

/** Fits the protocol's limit, with a last entry that counts the rest. */
export function summariseRejected(rejected: RejectedFile[]): RejectedFile[] {
  const shown = rejected.length > MAX_REJECTED_ARTIFACTS ? rejected.slice(0, MAX_REJECTED_ARTIFACTS - 1) : rejected;
  const rest = rejected.length - shown.length;
  const printable = (text: string): string => text.slice(0, 512).replace(UNPRINTABLE, "\uFFFD");
  return [
    ...shown.map(({ name, reason }) => ({ name: printable(name), reason: printable(reason) })),
    ...(rest > 0 ? [{ name: "…", reason: `at least ${rest} more files were refused` }] : []),
  ];
}

/** What has been collected `already` comes first, and counts towards the limits. */
export async function collectArtifacts(
  sandbox: Sandbox,
  spool: Spool,
  limits: Limits,
  already: Collected = { artifacts: [], rejected: [] },
  onTaken: (file: SpooledArtifact) => void = () => {},
): Promise<Collected> {
  const { entries, more } = await sandbox.list(PATHS.artifacts, MAX_LISTED);
  const artifacts = [...already.artifacts];
  const rejected = [...already.rejected];
  for (const entry of entries.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    let reason = whyRefused(entry, artifacts, limits);
    try {
      if (!reason) {
        const file = await take(sandbox, spool, entry);
        artifacts.push(file);
        onTaken(file);
      }
    } catch (error) {
      const { code, syscall } = error as NodeJS.ErrnoException;
      // The system's own message would give a path on the runner.
      reason = syscall ? `the runner could not store it (${code})` : `it cannot be read: ${messageOf(error)}`;
    }
    if (reason) rejected.push({ name: entry.name, reason });
  }
  if (more) rejected.push({ name: "…", reason: `the folder holds more than ${MAX_LISTED} files` });
  return { artifacts, rejected };
}

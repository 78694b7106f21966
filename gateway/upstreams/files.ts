/** Stores the files that an upstream returns. One that is refused is named, and the rest of the reply still arrives. */
import type { Limits } from "#protocol/config/limits.ts";
import { messageOf } from "#protocol/errors.ts";
import { MAX_REJECTED_ARTIFACTS } from "#protocol/job.ts";
import { checkFileTotals, storeFile, withSafeNames } from "../artifacts/intake.ts";
import type { StoredFile } from "../artifacts/keys.ts";
import type { StoredOutcome } from "../conversation/runs/attempts.ts";
import { clip } from "../text.ts";
import { expectOk } from "./responses.ts";
import type { Connection, Result } from "./upstream.ts";

type ResultFile = NonNullable<Result["files"]>[number];

export function inlineFile(name: string, type: string | undefined, base64: string): ResultFile {
  return {
    name,
    open() {
      const blob = new Blob([Uint8Array.fromBase64(base64.replace(/^data:[^,]*,/, ""))]);
      return { type, size: blob.size, body: blob.stream() as ReadableStream<Uint8Array> };
    },
  };
}

export function remoteFile(
  { fetch }: Connection<unknown>,
  name: string,
  type: string | undefined,
  path: string,
): ResultFile {
  return {
    name,
    async open() {
      const { headers, body } = await expectOk(await fetch(path));
      return {
        type: type ?? headers.get("content-type") ?? undefined,
        body: (body ?? new Blob([]).stream()) as ReadableStream<Uint8Array>,
      };
    },
  };
}

export async function outcomeOfResult(bucket: R2Bucket, result: Result, limits: Limits): Promise<StoredOutcome> {
  const stored: StoredFile[] = [];
  const rejected = [...(result.rejected ?? [])];
  const checkRoomFor = (size: number): void => checkFileTotals([...stored.map((file) => file.size), size], limits);
  for (const file of result.files ?? []) {
    try {
      checkRoomFor(0);
      const kept = await storeFile(bucket, { name: file.name, ...(await file.open()) }, limits, Date.now());
      checkRoomFor(kept.size);
      stored.push(kept);
    } catch (error) {
      rejected.push({ name: clip(file.name, 200), reason: clip(messageOf(error), 500) });
    }
  }
  return {
    text: result.text,
    artifacts: withSafeNames(stored),
    rejected_artifacts: rejected.slice(0, MAX_REJECTED_ARTIFACTS),
    usage: result.usage,
    session: result.state && { state: result.state, blobs: [] },
  };
}

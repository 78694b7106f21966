/** Stores the files that an upstream returns. One that is refused is named, and the rest of the reply still arrives. */
import type { Limits } from "#protocol/config/limits.ts";
import { SallyportError } from "#protocol/errors.ts";
import { MAX_REJECTED_ARTIFACTS } from "#protocol/job.ts";
import { decodeFile, storeWhatFits, type OfferedFile } from "../artifacts/intake.ts";
import type { StoredOutcome } from "../model/run.ts";
import { expectOk } from "./responses.ts";
import type { Connection, Result } from "./upstream.ts";

export function inlineFile(name: string, type: string | undefined, base64: string): OfferedFile {
  return { name, open: () => decodeFile(name, type, base64) };
}

export function remoteFile(
  { fetch }: Connection<unknown>,
  name: string,
  type: string | undefined,
  path: string,
): OfferedFile {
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
  const { files, rejected } = await storeWhatFits(bucket, result.files ?? [], limits, Date.now());
  return {
    text: result.text,
    artifacts: files,
    rejected_artifacts: [...(result.rejected ?? []), ...rejected].slice(0, MAX_REJECTED_ARTIFACTS),
    usage: result.usage,
    session: result.state && { state: result.state, blobs: [] },
  };
}

export function failedOutcome(error: SallyportError): StoredOutcome {
  return { error: error.detail, text: "", artifacts: [], rejected_artifacts: [] };
}

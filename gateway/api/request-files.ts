import { SallyportError } from "#protocol/errors.ts";
import type { RequestFile } from "#protocol/run.ts";
import { checkFileSize, checkFileTotals, decodeFile, storeFile, withSafeNames } from "../artifacts/intake.ts";
import { expiryOf, type StoredFile } from "../artifacts/keys.ts";
import type { Deployment } from "../directory/deployment.ts";
import type { Env } from "../env.ts";
import type { Caller } from "#protocol/policy/caller.ts";

/** What an upload's id holds. */
export interface UploadClaims {
  identity: string;
  file: StoredFile;
}

async function uploaded({ signer }: Deployment, caller: Caller, uploadId: string): Promise<StoredFile> {
  const claims = await signer.unseal<UploadClaims>("upload", uploadId);
  if (claims?.identity !== caller.id) throw new SallyportError("not_found", "There is no such upload.");
  if (expiryOf(claims.file.key) <= Date.now())
    throw new SallyportError("expired", `The upload of ${JSON.stringify(claims.file.name)} has expired.`);
  return claims.file;
}

/** Stores nothing unless every file is acceptable. */
export async function storeRequestFiles(
  env: Env,
  deployment: Deployment,
  caller: Caller,
  requested: RequestFile[],
): Promise<StoredFile[]> {
  const { limits } = deployment.config;
  checkFileTotals(
    requested.map(() => 0),
    limits,
  );
  const files = await Promise.all(
    requested.map(async (file) =>
      "upload_id" in file
        ? uploaded(deployment, caller, file.upload_id)
        : decodeFile(file.name, file.type, file.data_base64),
    ),
  );
  for (const { name, size } of files) checkFileSize(name, size, limits);
  checkFileTotals(
    files.map(({ size }) => size),
    limits,
  );
  return withSafeNames(
    await Promise.all(
      files.map(async (file) => ("key" in file ? file : storeFile(env.FILES, file, limits, Date.now()))),
    ),
  );
}

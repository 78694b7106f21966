/** The way in for every entrance but chat: admit the request, store its files, and hand it to its conversation. */
import { SallyportError } from "#protocol/errors.ts";
import { inTokenScope } from "#protocol/policy/caller.ts";
import type { RequestFile, RunRequest } from "#protocol/run.ts";
import { admit, type AdmissionRequest, type Admitted } from "./admission/admit.ts";
import { forCorrection } from "./admission/budgets.ts";
import { Bucket } from "./artifacts/bucket.ts";
import {
  checkFileCount,
  checkFileSize,
  checkFileTotals,
  decodeFile,
  storeFile,
  withSafeNames,
} from "./artifacts/intake.ts";
import { expiryOf } from "./artifacts/keys.ts";
import { withoutLoginSecrets } from "./channels/login-secrets.ts";
import { apiSessionKey, newId, shardKey } from "./conversation/ids.ts";
import type { Addressee, Submission } from "./conversation/inbox/submit.ts";
import { sha256Hex } from "./crypto.ts";
import type { Deployment } from "./directory/deployment.ts";
import { settle } from "./durable/rpc.ts";
import type { Env } from "./env.ts";
import type { StoredFile } from "./model/file.ts";
import type { RunView } from "./model/run.ts";
import { conversationOf } from "./objects/stub.ts";

/** Who makes a request, and what the entrance that they came by adds to it. */
export interface Entrance
  extends
    Pick<AdmissionRequest, "caller" | "source" | "origin" | "writeBack" | "timeoutMs" | "modelFields">,
    Pick<Submission, "opening" | "keyLastsMs"> {
  env: Env;
  deployment: Deployment;
  /** A request with a key that this identity has used before gives the run that it started then. */
  idempotencyKey: string | undefined;
  /** Set for a message to a run. */
  follows?: Addressee["follows"];
  corrects?: Addressee["corrects"];
  /** The request as it came, where the rest was filled in from what may change before it is repeated. */
  sent?: RunRequest;
}

/** What an upload's id holds. */
export interface UploadClaims {
  identity: string;
  /** The scope of the token that uploaded it. A token that reaches none of these agents cannot use it. */
  agents?: string[];
  file: StoredFile;
}

/** For an API whose messages are lists of parts. */
export function textAndFiles(parts: (string | RequestFile)[]): { text: string; files: RequestFile[] } {
  const files = parts.filter((part) => typeof part !== "string");
  return { text: parts.filter((part) => typeof part === "string").join("\n"), files };
}

async function admitRequest(entrance: Entrance, request: RunRequest): Promise<Admitted> {
  const { deployment, caller, idempotencyKey } = entrance;
  const { session } = request;
  const aside = session === undefined;
  const conversation = await (aside
    ? shardKey(caller.id, idempotencyKey, deployment.config.limits.queued_runs)
    : apiSessionKey(caller.id, session));
  return admit(deployment, { ...request, ...entrance, conversation, aside, sessionName: session, ...entrance.follows });
}

async function uploaded({ deployment, caller }: Entrance, uploadId: string): Promise<StoredFile> {
  const claims = await deployment.signer.unseal<UploadClaims>("upload", uploadId);
  const inScope = claims?.agents?.some((agent) => inTokenScope(caller, agent)) ?? true;
  if (claims?.identity !== caller.id || !inScope) throw new SallyportError("not_found", "There is no such upload.");
  if (expiryOf(claims.file.key) <= Date.now())
    throw new SallyportError("expired", `The upload of ${JSON.stringify(claims.file.name)} has expired.`);
  return claims.file;
}

/** Stores nothing unless every file is acceptable. */
async function storeRequestFiles(entrance: Entrance, requested: RequestFile[]): Promise<StoredFile[]> {
  const { limits } = entrance.deployment.config;
  checkFileCount(requested.length, limits);
  const files = await Promise.all(
    requested.map(async (file) =>
      "upload_id" in file ? uploaded(entrance, file.upload_id) : decodeFile(file.name, file.type, file.data_base64),
    ),
  );
  for (const { name, size } of files) checkFileSize(name, size, limits);
  checkFileTotals(files, limits);
  const stored = files.map(async (file) =>
    "key" in file ? file : storeFile(entrance.env.FILES, file, limits, Date.now()),
  );
  return withSafeNames(await Promise.all(stored));
}

export async function submitRun(entrance: Entrance, request: RunRequest): Promise<RunView> {
  const { env, idempotencyKey, opening, keyLastsMs } = entrance;
  const { agent, message, model, workspace, deliver } = entrance.sent ?? request;
  const admitted = await admitRequest(entrance, request);
  const files = await storeRequestFiles(entrance, request.files ?? []);
  // Without the caller's key, an id that is chosen here still makes the call to the conversation safe to repeat.
  const id = idempotencyKey === undefined ? newId("run", admitted.turn.conversation) : undefined;
  const key = id ?? (await sha256Hex(idempotencyKey ?? ""));
  const asked = [agent, message, model, workspace, deliver, files.map(({ name, sha256 }) => [name, sha256])];
  if (entrance.follows) asked.push(entrance.follows.behind);
  const fingerprint = idempotencyKey === undefined ? null : await sha256Hex(JSON.stringify(asked));
  const submission = {
    ...admitted,
    ...entrance.follows,
    allowances: entrance.corrects ? forCorrection(admitted.allowances) : admitted.allowances,
    message: withoutLoginSecrets(request.message),
    files,
    workspace: request.workspace,
    opening,
    id,
    key,
    keyLastsMs,
    fingerprint,
  };
  const result = await settle(() => conversationOf(env, admitted.turn.conversation).accept(submission));
  // A request that is refused or repeated keeps none of the files that came in it.
  const kept = "value" in result ? result.value.fileKeys : [];
  const unused = files.filter(
    (file, index) => "data_base64" in (request.files?.[index] ?? {}) && !kept.includes(file.key),
  );
  if (unused.length > 0) await new Bucket(env).delete(unused.map((file) => file.key));
  if ("refusal" in result) throw SallyportError.from(result.refusal);
  return result.value.view;
}

/** What a runner does with an attempt's token, which opens that attempt's transcript, files, session and children alone. */
import type { Limits } from "#protocol/config/limits.ts";
import { delegatedSchema, delegationRequestSchema } from "#protocol/delegation.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import { MAX_REPORT_BYTES, reportSchema, SHA256_HEADER } from "#protocol/job.ts";
import { Bucket } from "../artifacts/bucket.ts";
import { mediaTypeOf } from "../artifacts/intake.ts";
import { fileKey, sessionPrefix, uploadId } from "../artifacts/keys.ts";
import type { Readable, StartedJob } from "../conversation/runs/attempts.ts";
import type { RunView } from "../model/run.ts";
import { conversationOf } from "../objects/stub.ts";
import { bearerToken } from "./auth.ts";
import { limitBody } from "./body-limits.ts";
import { readJson, router, type RequestContext } from "./router.ts";

const MAX_BLOBS = 64;
/** JSON spends up to six bytes on one byte of text. */
const MAX_REPORT_BODY_BYTES = 2 * MAX_REPORT_BYTES + 6 * 1.5 * 1024 * 1024;

interface AttemptClaims extends Pick<Limits, "files" | "file_bytes" | "session_bytes"> {
  run: string;
  attempt: number;
  session: string | undefined;
  filesExpireAt: number;
}

export function attemptToken(c: RequestContext, job: StartedJob): Promise<string> {
  const { run_id: run, attempt, filesExpireAt } = job;
  const { files, file_bytes, session_bytes } = job.limits;
  const session = job.session?.key;
  const claims: AttemptClaims = { run, attempt, session, filesExpireAt, files, file_bytes, session_bytes };
  return c.get("deployment").signer.seal("attempt", claims);
}

async function claimsOf(c: RequestContext): Promise<AttemptClaims> {
  const claims = await c.get("deployment").signer.unseal<AttemptClaims>("attempt", bearerToken(c));
  if (!claims) throw new SallyportError("unauthorized", "That is not an attempt's token.");
  return claims;
}

/** The token has no expiry of its own: it reaches storage only while its attempt lasts. */
async function liveAttempt(c: RequestContext): Promise<AttemptClaims & Readable> {
  const claims = await claimsOf(c);
  return { ...claims, ...(await conversationOf(c.env, claims.run).readable(claims.run, claims.attempt)) };
}

function blobKey({ session }: AttemptClaims, id: string): string {
  if (session === undefined) throw new SallyportError("forbidden", "This run has no session.");
  return sessionPrefix(session) + id;
}

function indexBelow(c: RequestContext, count: number): number {
  const index = Number(c.req.param("n"));
  if (index >= count) throw new SallyportError("too_large", `An attempt may upload at most ${count} of these.`);
  return index;
}

async function put(c: RequestContext, key: string, maxBytes: number): Promise<void> {
  const sha256 = c.req.header(SHA256_HEADER) ?? "";
  const size = Number(c.req.header("content-length") ?? Number.NaN);
  if (!/^[0-9a-f]{64}$/.test(sha256) || Number.isNaN(size)) {
    throw new SallyportError("invalid_request", `An upload needs Content-Length and ${SHA256_HEADER}.`);
  }
  if (size > maxBytes) throw new SallyportError("too_large", `An upload may have ${maxBytes} bytes.`);
  const type = mediaTypeOf(c.req.header("content-type"));
  await new Bucket(c.env).upload(key, { body: c.req.raw.body, size, sha256, type }).catch((error: unknown) => {
    throw /checksum/i.test(messageOf(error))
      ? new SallyportError("invalid_request", "The bytes do not match their checksum.")
      : error;
  });
}

async function get(c: RequestContext, key: string | undefined): Promise<Response> {
  const object = key === undefined ? undefined : await new Bucket(c.env).get(key);
  if (!object) throw new SallyportError("not_found", "That file does not exist, or has expired.");
  return new Response(object.body, { headers: { "content-length": String(object.size) } });
}

export const runnerAttemptRoutes = router();

runnerAttemptRoutes.post(
  "/runner/attempt/report",
  limitBody(() => MAX_REPORT_BODY_BYTES),
  async (c) => {
    const { run, attempt } = await claimsOf(c);
    return c.json(await conversationOf(c.env, run).report(run, attempt, await readJson(c, reportSchema)));
  },
);

runnerAttemptRoutes.get("/runner/attempt/files/:n{\\d+}", async (c) =>
  get(c, (await liveAttempt(c)).inputKeys[Number(c.req.param("n"))]),
);

runnerAttemptRoutes.put("/runner/attempt/artifacts/:n{\\d+}", async (c) => {
  const { run, attempt, files, file_bytes, filesExpireAt } = await liveAttempt(c);
  await put(c, fileKey(filesExpireAt, uploadId(run, attempt, indexBelow(c, files))), file_bytes);
  return c.json({});
});

runnerAttemptRoutes.put("/runner/attempt/blobs/:n{\\d+}", async (c) => {
  const claims = await liveAttempt(c);
  const id = uploadId(claims.run, claims.attempt, indexBelow(c, MAX_BLOBS));
  await put(c, blobKey(claims, id), claims.session_bytes);
  return c.json({ id });
});

runnerAttemptRoutes.get("/runner/attempt/blobs/:id{[\\w-]+}", async (c) => {
  const attempt = await liveAttempt(c);
  const id = c.req.param("id");
  const key = blobKey(attempt, id);
  return get(c, attempt.blobs.includes(id) || id.startsWith(attempt.run) ? key : undefined);
});

/** These routes are described in protocol/delegation.ts. */
const DELEGATIONS = "/runner/attempt/delegations";

async function child(c: RequestContext, first?: "wait" | "cancel"): Promise<RunView> {
  const { run, attempt } = await claimsOf(c);
  return conversationOf(c.env, run).child(run, attempt, c.req.param("id") ?? "", first);
}

runnerAttemptRoutes.post(
  DELEGATIONS,
  limitBody((limits) => limits.request_bytes),
  async (c) => {
    const { run, attempt } = await claimsOf(c);
    const request = await readJson(c, delegationRequestSchema);
    try {
      return c.json(delegatedSchema.parse(await conversationOf(c.env, run).delegate(run, attempt, request)));
    } catch (error) {
      if (error instanceof SallyportError && error.status < 500) return c.json({ refused: error.detail });
      throw error;
    }
  },
);

for (const step of ["wait", "cancel"] as const) {
  runnerAttemptRoutes.post(`${DELEGATIONS}/:id/${step}`, async (c) =>
    c.json(delegatedSchema.parse(await child(c, step))),
  );
}

runnerAttemptRoutes.get(`${DELEGATIONS}/:id/artifacts/:n{\\d+}`, async (c) =>
  get(c, (await child(c)).artifacts[Number(c.req.param("n"))]?.key),
);

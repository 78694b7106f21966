/** The routes of runs: starting, reading and stopping them, their approvals and their receipts. */
import { z } from "@hono/zod-openapi";
import { streamSSE } from "hono/streaming";
import { CompactSign } from "jose";
import { approvalListSchema, approvalSchema, approvalStandingSchema, decisionSchema } from "#protocol/approval.ts";
import { SallyportError } from "#protocol/errors.ts";
import { runEventSchema } from "#protocol/events.ts";
import { ADMIN, readsEverything } from "#protocol/policy/caller.ts";
import { receiptKeySchema, signedReceiptSchema, type ReceiptKey } from "#protocol/receipt.ts";
import { askedSchema, runListSchema, runRequestSchema, runSchema, runStatusSchema } from "#protocol/run.ts";
import { infoOf } from "../artifacts/keys.ts";
import { withLinks } from "../conversation/runs/view.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { ApiRun, RunView } from "../model/run.ts";
import { conversationOf } from "../objects/stub.ts";
import { submitRun, type UploadClaims } from "../submit.ts";
import { sendToConversation } from "./continuing.ts";
import { followRun, waitForEnd } from "./following.ts";
import { addRoute, entranceOf, json, jsonBody, originOf, router, type RequestContext } from "./router.ts";

export const keyHeader = z.object({ "idempotency-key": z.string().max(1024).optional() });

export const pageQuery = z.object({
  limit: z.coerce.number().int().min(1).max(200).default(50),
  cursor: z.string().max(256).optional(),
});

export function shownRun<View extends RunView>(
  c: RequestContext,
  view: View,
): Promise<Omit<View, "artifacts"> & ApiRun> {
  return withLinks(view, c.get("deployment").signer, originOf(c));
}

const MAX_IDENTITIES_MATCHED = 100;

/** The identity with this id, or else those that have `part`, which is in lower case, in their id or name. */
function identitiesLike(c: RequestContext, part: string): string[] {
  const known = [{ id: ADMIN.id, name: undefined }, ...c.get("deployment").people.identities];
  if (known.some(({ id }) => id === part)) return [part];
  const like = known
    .filter(({ id }) => readsEverything(c.get("caller")) || id === c.get("caller").id)
    .filter(({ id, name }) => id.includes(part) || name?.toLowerCase().includes(part));
  if (like.length <= MAX_IDENTITIES_MATCHED) return like.map(({ id }) => id);
  throw new SallyportError("invalid_request", `identity: ${like.length} people match that. Give more of the name.`);
}

export const runRoutes = router();

addRoute(runRoutes, "post", "/api/runs", {
  summary: "Start a run",
  request: { body: jsonBody(runRequestSchema), headers: keyHeader },
  responses: { 200: json(runSchema, "With `wait`, the run that has ended"), 202: json(runSchema, "The stored run") },
  async handler(c) {
    const request = c.req.valid("json");
    const view = await submitRun(entranceOf(c, "api"), request);
    if (!request.wait) return c.json(await shownRun(c, view), 202);
    return c.json(await shownRun(c, await waitForEnd(c, view.id)), 200);
  },
});

addRoute(runRoutes, "get", "/api/runs", {
  summary: "List or search runs, newest first, each with the beginning of its request and its text",
  request: {
    query: pageQuery.extend({
      q: z.string().trim().max(256).optional().describe("Words that the request and the reply must have between them"),
      agent: z.string().optional(),
      identity: z.string().trim().toLowerCase().optional().describe("An id, or a part of an id or a name"),
      status: runStatusSchema.optional(),
    }),
  },
  responses: { 200: json(runListSchema, "A page of runs") },
  async handler(c) {
    const asked = c.req.valid("query");
    const query = { ...asked, identitiesLike: asked.identity ? identitiesLike(c, asked.identity) : undefined };
    const { items, nextCursor } = await ledgerOf(c.env).runs(c.get("caller"), query);
    return c.json({ runs: await Promise.all(items.map((view) => shownRun(c, view))), next_cursor: nextCursor }, 200);
  },
});

addRoute(runRoutes, "get", "/api/runs/{id}", {
  summary: "Read a run, with fresh links to its artifacts",
  responses: { 200: json(runSchema, "The run") },
  async handler(c) {
    const { id } = c.req.param();
    return c.json(await shownRun(c, await conversationOf(c.env, id).read(c.get("caller"), id)), 200);
  },
});

addRoute(runRoutes, "post", "/api/runs/{id}/cancel", {
  summary: "Stop a run",
  responses: { 200: json(runSchema, "The run, which ends once its runner has confirmed the stop") },
  async handler(c) {
    const { id } = c.req.param();
    return c.json(await shownRun(c, await conversationOf(c.env, id).cancel(c.get("caller"), id)), 200);
  },
});

const seqSchema = z.coerce.number().int().nonnegative().optional();

addRoute(runRoutes, "get", "/api/runs/{id}/events", {
  summary: "Stream a run's events until it ends",
  request: { query: z.object({ after: seqSchema }), headers: z.object({ "last-event-id": seqSchema }) },
  responses: {
    200: {
      description: "One event a frame, with its `seq` as the frame's id",
      content: { "text/event-stream": { schema: runEventSchema } },
    },
  },
  async handler(c) {
    const { id } = c.req.param();
    const after = c.req.valid("header")["last-event-id"] ?? c.req.valid("query").after ?? 0;
    await conversationOf(c.env, id).read(c.get("caller"), id);
    return streamSSE(c, async (stream) => {
      await stream.write(": open\n\n");
      await followRun(c, id, after, async (events) => {
        const frames = events.map((event) => `id: ${event.seq}\ndata: ${JSON.stringify(event)}\n\n`);
        await stream.write(frames.join("") || ": keep-alive\n\n");
      });
    });
  },
});

addRoute(runRoutes, "get", "/api/runs/{id}/request", {
  summary: "Read what a run was asked",
  responses: { 200: json(askedSchema, "The request") },
  async handler(c) {
    const { id } = c.req.param();
    const asked = await conversationOf(c.env, id).asked(c.get("caller"), id);
    return c.json({ ...asked, files: asked.files.map(infoOf) }, 200);
  },
});

addRoute(runRoutes, "post", "/api/runs/{id}/rerun", {
  summary: "Ask the same again, as a new request of yours, in no session and delivered nowhere",
  request: {
    headers: keyHeader,
    query: z.object({
      in: z.literal("conversation").optional().describe("Ask it as the next turn of the run's conversation instead"),
    }),
  },
  responses: { 202: json(runSchema, "The new run") },
  async handler(c) {
    const { id } = c.req.param();
    const { caller, deployment } = c.var;
    const { agent, message, model, workspace, ...asked } = await conversationOf(c.env, id).asked(caller, id);
    // As uploads, the files meet today's limits and are refused once expired.
    const files = await Promise.all(
      asked.files.map(async (file) => ({
        upload_id: await deployment.signer.seal("upload", { identity: caller.id, file } satisfies UploadClaims),
      })),
    );
    const view = c.req.valid("query").in
      ? await sendToConversation(c, id, { agent, message, files, queue: true, questions: true })
      : await submitRun(entranceOf(c, "api"), { agent, message, model, workspace, files });
    return c.json(await shownRun(c, view), 202);
  },
});

addRoute(runRoutes, "get", "/api/approvals", {
  summary: "List the approvals that wait in your runs, and those that you may answer",
  responses: { 200: json(approvalListSchema, "Oldest run first") },
  handler: async (c) => c.json({ approvals: await ledgerOf(c.env).approvals(c.get("caller")) }, 200),
});

addRoute(runRoutes, "get", "/api/runs/{id}/approvals/{code}", {
  summary: "Read how an approval stands, and whether you may answer it",
  responses: { 200: json(approvalStandingSchema, "The approval") },
  async handler(c) {
    const { id, code } = c.req.param();
    return c.json(await conversationOf(c.env, id).approval(c.get("caller"), id, code), 200);
  },
});

addRoute(runRoutes, "post", "/api/runs/{id}/approvals/{code}", {
  summary: "Allow or deny what a run asks",
  request: { body: jsonBody(decisionSchema) },
  responses: { 200: json(approvalSchema, "The answered approval") },
  async handler(c) {
    const { id, code } = c.req.param();
    return c.json(await conversationOf(c.env, id).answer(c.get("caller"), id, code, c.req.valid("json")), 200);
  },
});

/** The schema leaves the private part out. */
function publicKey(c: RequestContext): ReceiptKey {
  return receiptKeySchema.parse(c.get("deployment").keys.receipts);
}

addRoute(runRoutes, "get", "/api/runs/{id}/receipt", {
  summary: "Read the signed account of a run that has ended",
  responses: { 200: json(signedReceiptSchema, "The receipt") },
  async handler(c) {
    const { id } = c.req.param();
    const receipt = await conversationOf(c.env, id).receipt(c.get("caller"), id);
    const signature = await new CompactSign(new TextEncoder().encode(JSON.stringify(receipt)))
      .setProtectedHeader({ alg: "EdDSA" })
      .sign({ ...publicKey(c), d: c.get("deployment").keys.receipts.d });
    return c.json({ receipt, signature, key: publicKey(c) }, 200);
  },
});

addRoute(runRoutes, "get", "/api/receipt-key", {
  summary: "Read the public key that verifies this gateway's receipts",
  responses: { 200: json(receiptKeySchema, "An Ed25519 key") },
  handler: (c) => c.json(publicKey(c), 200),
});

/** The routes of runs: starting, reading and stopping them, their approvals and their receipts. */
import { createRoute, z } from "@hono/zod-openapi";
import { streamSSE } from "hono/streaming";
import { CompactSign } from "jose";
import { approvalListSchema, approvalSchema, decisionSchema } from "#protocol/approval.ts";
import { runEventSchema } from "#protocol/events.ts";
import { receiptKeySchema, signedReceiptSchema, type ReceiptKey } from "#protocol/receipt.ts";
import { askedSchema, runListSchema, runRequestSchema, runSchema, runStatusSchema } from "#protocol/run.ts";
import { infoOf } from "../artifacts/keys.ts";
import { withLinks } from "../conversation/runs/view.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { ApiRun, RunView } from "../model/run.ts";
import { conversationOf } from "../objects/stub.ts";
import { submitRun, type UploadClaims } from "../submit.ts";
import { followRun, waitForEnd } from "./following.ts";
import { entranceOf, json, jsonBody, originOf, refusals, router, type RequestContext } from "./router.ts";

const runParams = z.object({ id: z.string() });

export const pageQuery = z.object({
  limit: z.coerce.number().int().min(1).max(200).default(50),
  cursor: z.string().max(256).optional(),
});

export function shownRun(c: RequestContext, view: RunView): Promise<ApiRun> {
  return withLinks(view, c.var.deployment.signer, originOf(c));
}

export const runRoutes = router();

runRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/runs",
    summary: "Start a run",
    request: {
      body: jsonBody(runRequestSchema),
      headers: z.object({ "idempotency-key": z.string().max(1024).optional() }),
    },
    responses: {
      200: json(runSchema, "With `wait`, the run that has ended"),
      202: json(runSchema, "The stored run"),
      ...refusals,
    },
  }),
  async (c) => {
    const request = c.req.valid("json");
    const view = await submitRun(entranceOf(c, "api"), request);
    if (!request.wait) return c.json(await shownRun(c, view), 202);
    return c.json(await shownRun(c, await waitForEnd(c, view.id)), 200);
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs",
    summary: "List runs, newest first, each with the beginning of its text",
    request: {
      query: pageQuery.extend({
        agent: z.string().optional(),
        identity: z.string().optional(),
        status: runStatusSchema.optional(),
      }),
    },
    responses: { 200: json(runListSchema, "A page of runs"), ...refusals },
  }),
  async (c) => {
    const { items, nextCursor } = await ledgerOf(c.env).runs(c.var.caller, c.req.valid("query"));
    return c.json({ runs: await Promise.all(items.map((view) => shownRun(c, view))), next_cursor: nextCursor }, 200);
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}",
    summary: "Read a run, with fresh links to its artifacts",
    request: { params: runParams },
    responses: { 200: json(runSchema, "The run"), ...refusals },
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    return c.json(await shownRun(c, await conversationOf(c.env, id).read(c.var.caller, id)), 200);
  },
);

runRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/runs/{id}/cancel",
    summary: "Stop a run",
    request: { params: runParams },
    responses: { 200: json(runSchema, "The run, which ends once its runner has confirmed the stop"), ...refusals },
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    return c.json(await shownRun(c, await conversationOf(c.env, id).cancel(c.var.caller, id)), 200);
  },
);

const seqSchema = z.coerce.number().int().nonnegative().optional();

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/events",
    summary: "Stream a run's events until it ends",
    request: {
      params: runParams,
      query: z.object({ after: seqSchema }),
      headers: z.object({ "last-event-id": seqSchema }),
    },
    responses: {
      200: {
        description: "One event a frame, with its `seq` as the frame's id",
        content: { "text/event-stream": { schema: runEventSchema } },
      },
      ...refusals,
    },
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    const after = c.req.valid("header")["last-event-id"] ?? c.req.valid("query").after ?? 0;
    await conversationOf(c.env, id).read(c.var.caller, id);
    return streamSSE(c, async (stream) => {
      await stream.write(": open\n\n");
      await followRun(c, id, after, async (events) => {
        const frames = events.map((event) => `id: ${event.seq}\ndata: ${JSON.stringify(event)}\n\n`);
        await stream.write(frames.join("") || ": keep-alive\n\n");
      });
    });
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/request",
    summary: "Read what a run was asked",
    request: { params: runParams },
    responses: { 200: json(askedSchema, "The request"), ...refusals },
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    const asked = await conversationOf(c.env, id).asked(c.var.caller, id);
    return c.json({ ...asked, files: asked.files.map(infoOf) }, 200);
  },
);

runRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/runs/{id}/rerun",
    summary: "Ask the same again, as a new request of yours, in no session and delivered nowhere",
    request: { params: runParams, headers: z.object({ "idempotency-key": z.string().max(1024).optional() }) },
    responses: { 202: json(runSchema, "The new run"), ...refusals },
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    const { caller, deployment } = c.var;
    const { agent, message, model, workspace, ...asked } = await conversationOf(c.env, id).asked(caller, id);
    // As uploads, the files meet today's limits and are refused once expired.
    const files = await Promise.all(
      asked.files.map(async (file) => ({
        upload_id: await deployment.signer.seal("upload", { identity: caller.id, file } satisfies UploadClaims),
      })),
    );
    const view = await submitRun(entranceOf(c, "api"), { agent, message, model, workspace, files });
    return c.json(await shownRun(c, view), 202);
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/approvals",
    summary: "List the approvals that wait in your runs, and those that you may answer",
    responses: { 200: json(approvalListSchema, "Oldest run first"), ...refusals },
  }),
  async (c) => c.json({ approvals: await ledgerOf(c.env).approvals(c.var.caller) }, 200),
);

runRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/runs/{id}/approvals/{code}",
    summary: "Allow or deny what a run asks",
    request: { params: z.object({ id: z.string(), code: z.string() }), body: jsonBody(decisionSchema) },
    responses: { 200: json(approvalSchema, "The answered approval"), ...refusals },
  }),
  async (c) => {
    const { id, code } = c.req.valid("param");
    return c.json(await conversationOf(c.env, id).answer(c.var.caller, id, code, c.req.valid("json")), 200);
  },
);

/** The schema leaves the private part out. */
function publicKey(c: RequestContext): ReceiptKey {
  return receiptKeySchema.parse(c.var.deployment.keys.receipts);
}

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/receipt",
    summary: "Read the signed account of a run that has ended",
    request: { params: runParams },
    responses: { 200: json(signedReceiptSchema, "The receipt"), ...refusals },
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    const receipt = await conversationOf(c.env, id).receipt(c.var.caller, id);
    const signature = await new CompactSign(new TextEncoder().encode(JSON.stringify(receipt)))
      .setProtectedHeader({ alg: "EdDSA" })
      .sign({ ...publicKey(c), d: c.var.deployment.keys.receipts.d });
    return c.json({ receipt, signature, key: publicKey(c) }, 200);
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/receipt-key",
    summary: "Read the public key that verifies this gateway's receipts",
    responses: { 200: json(receiptKeySchema, "An Ed25519 key"), ...refusals },
  }),
  (c) => c.json(publicKey(c), 200),
);

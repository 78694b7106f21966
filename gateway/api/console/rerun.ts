/** What a run was asked, and asking it again. */
import { createRoute, z } from "@hono/zod-openapi";
import { askedSchema, runSchema } from "#protocol/run.ts";
import { infoOf } from "../../artifacts/keys.ts";
import { conversationOf } from "../../objects/stub.ts";
import { submitRun, type UploadClaims } from "../../submit.ts";
import { entranceOf, json, refusals, router } from "../router.ts";
import { runParams, shownRun } from "../runs.ts";

export const rerunRoutes = router();

rerunRoutes.openapi(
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

rerunRoutes.openapi(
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

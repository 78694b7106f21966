import { createRoute, z } from "@hono/zod-openapi";
import { approvalListSchema, approvalSchema, decisionSchema } from "#protocol/approval.ts";
import { ledgerOf } from "../ledger/stub.ts";
import { conversationOf } from "../objects/stub.ts";
import { json, jsonBody, refusals, router } from "./router.ts";

export const approvalRoutes = router();

approvalRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/approvals",
    summary: "List the approvals that wait in your runs, and those that you may answer",
    responses: { 200: json(approvalListSchema, "Oldest run first"), ...refusals },
  }),
  async (c) => c.json({ approvals: await ledgerOf(c.env).approvals(c.var.caller) }, 200),
);

approvalRoutes.openapi(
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

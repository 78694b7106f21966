import { createRoute, z } from "@hono/zod-openapi";
import { auditListSchema, spendListSchema } from "#protocol/ledger.ts";
import { ledgerOf } from "../ledger/stub.ts";
import { operatorOnly } from "./auth.ts";
import { json, refusals, router } from "./router.ts";
import { pageQuery } from "./runs.ts";

export const ledgerRoutes = router();

ledgerRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/spend",
    summary: "Read usage by day, identity and agent. A member sees their own",
    request: { query: z.object({ days: z.coerce.number().int().min(1).max(400).default(30) }) },
    responses: { 200: json(spendListSchema, "Oldest day first"), ...refusals },
  }),
  async (c) => c.json({ spend: await ledgerOf(c.env).spend(c.var.caller, c.req.valid("query").days) }, 200),
);

ledgerRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/audit",
    summary: "Read the log of refusals, approvals and operators' actions",
    middleware: operatorOnly,
    request: { query: pageQuery },
    responses: { 200: json(auditListSchema, "Newest first"), ...refusals },
  }),
  async (c) => {
    const { items, nextCursor } = await ledgerOf(c.env).audit(c.req.valid("query"));
    return c.json({ records: items, next_cursor: nextCursor }, 200);
  },
);

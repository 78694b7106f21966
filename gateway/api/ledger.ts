/** The routes that read the ledger: spend, the audit log and failed deliveries. */
import { createRoute, z } from "@hono/zod-openapi";
import { failedDeliveryListSchema } from "#protocol/delivery.ts";
import { auditListSchema, spendListSchema } from "#protocol/ledger.ts";
import { ledgerOf } from "../ledger/stub.ts";
import { conversationOf } from "../objects/stub.ts";
import { audit, operatorOnly } from "./auth.ts";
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

ledgerRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/deliveries",
    summary: "List the messages that did not arrive, or may not have",
    middleware: operatorOnly,
    request: { query: pageQuery },
    responses: { 200: json(failedDeliveryListSchema, "Newest first"), ...refusals },
  }),
  async (c) => {
    const { items, nextCursor } = await ledgerOf(c.env).deliveries(c.req.valid("query"));
    return c.json({ deliveries: items, next_cursor: nextCursor }, 200);
  },
);

ledgerRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/deliveries/{id}/replay",
    summary: "Send a failed message again, without running its job again",
    middleware: operatorOnly,
    request: { params: z.object({ id: z.string() }) },
    responses: { 202: json(z.object({ ok: z.literal(true) }), "It is in the outbox"), ...refusals },
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    await conversationOf(c.env, id).replay(id);
    await audit(c, c.var.caller, "delivery.replayed", id);
    return c.json({ ok: true as const }, 202);
  },
);

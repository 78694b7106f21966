import { createRoute, z } from "@hono/zod-openapi";
import { failedDeliveryListSchema } from "#protocol/delivery.ts";
import { ledgerOf } from "../ledger/stub.ts";
import { conversationOf } from "../objects/stub.ts";
import { audit } from "./audit.ts";
import { operatorOnly } from "./auth.ts";
import { json, refusals, router } from "./router.ts";
import { pageQuery } from "./runs.ts";

export const deliveryRoutes = router();

deliveryRoutes.openapi(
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

deliveryRoutes.openapi(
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

/** The routes that read the ledger: spend, the audit log and failed deliveries. */
import { z } from "@hono/zod-openapi";
import { failedDeliveryListSchema } from "#protocol/delivery.ts";
import {
  auditFilterSchema,
  auditFormatSchema,
  auditListSchema,
  spendListSchema,
  spendSplitSchema,
} from "#protocol/ledger.ts";
import { ledgerOf } from "../ledger/stub.ts";
import { conversationOf } from "../objects/stub.ts";
import { exportAudit } from "./audit-export.ts";
import { audit, operatorOnly } from "./auth.ts";
import { addRoute, json, router, type RequestContext } from "./router.ts";
import { pageQuery } from "./runs.ts";

const EXPORTED_AT_ONCE = 1000;

export const ledgerRoutes = router();

function withNames<Row extends { identity: string }>(c: RequestContext, rows: Row[]): (Row & { name?: string })[] {
  const names = new Map(c.get("deployment").people.identities.map(({ id, name }) => [id, name]));
  return rows.map((row) => ({ ...row, name: names.get(row.identity) }));
}

addRoute(ledgerRoutes, "get", "/api/spend", {
  summary: "Read usage by day, identity and agent, and further by channel, chat or repository. A member sees their own",
  request: {
    query: z.object({ days: z.coerce.number().int().min(1).max(400).default(30), by: spendSplitSchema.optional() }),
  },
  responses: { 200: json(spendListSchema, "Oldest day first") },
  async handler(c) {
    const { days, by } = c.req.valid("query");
    return c.json({ spend: withNames(c, await ledgerOf(c.env).spend(c.get("caller"), days, by)) }, 200);
  },
});

addRoute(ledgerRoutes, "get", "/api/audit", {
  summary: "Read the log of refusals, approvals, pushes, stops and operators' actions",
  middleware: operatorOnly,
  request: { query: pageQuery.extend(auditFilterSchema.shape) },
  responses: { 200: json(auditListSchema, "Newest first. With a filter, a short page may still have a cursor") },
  async handler(c) {
    const { items, nextCursor } = await ledgerOf(c.env).searchAudit(c.req.valid("query"));
    return c.json({ records: withNames(c, items), next_cursor: nextCursor }, 200);
  },
});

addRoute(ledgerRoutes, "get", "/api/audit/export", {
  summary: "Download all of the audit log that passes the filters",
  middleware: operatorOnly,
  request: { query: auditFilterSchema.extend({ format: auditFormatSchema.default("csv") }) },
  responses: {
    200: {
      description: "Newest first",
      content: { "text/csv": { schema: z.string() }, "application/jsonl": { schema: z.string() } },
    },
  },
  async handler(c) {
    const { format, ...filter } = c.req.valid("query");
    return exportAudit(format, async (cursor) => {
      const page = await ledgerOf(c.env).searchAudit({ ...filter, cursor, limit: EXPORTED_AT_ONCE });
      return { ...page, items: withNames(c, page.items) };
    });
  },
});

addRoute(ledgerRoutes, "get", "/api/deliveries", {
  summary: "List the parts of messages that did not arrive, or may not have",
  middleware: operatorOnly,
  request: { query: pageQuery },
  responses: { 200: json(failedDeliveryListSchema, "Newest first") },
  async handler(c) {
    const { items, nextCursor } = await ledgerOf(c.env).deliveries(c.req.valid("query"));
    return c.json({ deliveries: items, next_cursor: nextCursor }, 200);
  },
});

addRoute(ledgerRoutes, "post", "/api/deliveries/{id}/replay", {
  summary: "Send one failed part again, without running its job again",
  middleware: operatorOnly,
  responses: { 202: json(z.object({ ok: z.literal(true) }), "It is in the outbox") },
  async handler(c) {
    const id = c.req.param("id");
    await conversationOf(c.env, id).replay(id);
    await audit(c, c.get("caller"), "delivery.replayed", id);
    return c.json({ ok: true as const }, 202);
  },
});

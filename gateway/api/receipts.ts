import { createRoute } from "@hono/zod-openapi";
import { CompactSign } from "jose";
import { receiptKeySchema, signedReceiptSchema, type ReceiptKey } from "#protocol/receipt.ts";
import { conversationOf } from "../objects/stub.ts";
import { json, refusals, router, type RequestContext } from "./router.ts";
import { runParams } from "./runs.ts";

/** The schema leaves the private part out. */
function publicKey(c: RequestContext): ReceiptKey {
  return receiptKeySchema.parse(c.var.deployment.keys.receipts);
}

export const receiptRoutes = router();

receiptRoutes.openapi(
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

receiptRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/receipt-key",
    summary: "Read the public key that verifies this gateway's receipts",
    responses: { 200: json(receiptKeySchema, "An Ed25519 key"), ...refusals },
  }),
  (c) => c.json(publicKey(c), 200),
);

import { createRoute, z } from "@hono/zod-openapi";
import { create as contentDisposition } from "content-disposition";
import { SallyportError } from "#protocol/errors.ts";
import { uploadSchema } from "#protocol/run.ts";
import { storeFile } from "../artifacts/intake.ts";
import { expiryOf, infoOf } from "../artifacts/keys.ts";
import { keyOfLink } from "../artifacts/links.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { UploadClaims } from "../submit.ts";
import { json, refusals, router } from "./router.ts";

/** Types that a browser shows without running anything. SVG, HTML, XML and PDF are not among them. */
const SHOWN_INLINE = /^(image\/(png|jpeg|gif|webp|avif)|(audio|video)\/[\w.-]+|text\/plain)$/;

export const fileRoutes = router();

fileRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/uploads",
    summary: "Store a file for your runs to refer to",
    request: {
      query: z.object({ name: z.string().min(1).max(255) }),
      body: { content: { "*/*": { schema: { type: "string", format: "binary" } } } },
    },
    responses: { 201: json(uploadSchema, "The stored file"), ...refusals },
  }),
  async (c) => {
    const { deployment, caller } = c.var;
    const length = c.req.header("content-length");
    const incoming = {
      name: c.req.valid("query").name,
      type: c.req.header("content-type"),
      body: (c.req.raw.body ?? new Blob([]).stream()) as ReadableStream<Uint8Array>,
      size: length === undefined ? undefined : Number(length),
    };
    const file = await storeFile(c.env.FILES, incoming, deployment.config.limits, Date.now());
    await ledgerOf(c.env).expectExpiry(expiryOf(file.key));
    const upload_id = await deployment.signer.seal("upload", { identity: caller.id, file } satisfies UploadClaims);
    return c.json({ ...infoOf(file), upload_id }, 201);
  },
);

fileRoutes.get("/files/:id/:name", async (c) => {
  const { id, name } = c.req.param();
  const { expires = "", signature = "" } = c.req.query();
  const object = await c.env.FILES.get(
    await keyOfLink(c.var.deployment.signer, { id, name, expires, signature }, Date.now()),
  );
  if (!object) throw new SallyportError("expired", "This file is no longer kept.");
  const type = object.httpMetadata?.contentType ?? "application/octet-stream";
  return new Response(object.body, {
    headers: {
      "content-type": type.startsWith("text/") ? `${type}; charset=utf-8` : type,
      "content-length": String(object.size),
      "content-disposition": contentDisposition(name, { type: SHOWN_INLINE.test(type) ? "inline" : "attachment" }),
      // An agent wrote this file, and the console lives in the same origin.
      "content-security-policy": "sandbox; default-src 'none'",
      "x-content-type-options": "nosniff",
      "referrer-policy": "no-referrer",
      "cache-control": "private, no-store",
    },
  });
});

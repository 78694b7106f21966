import { z } from "@hono/zod-openapi";
import { create as contentDisposition } from "content-disposition";
import { parse as parseRange } from "range-parser";
import { SallyportError } from "#protocol/errors.ts";
import { fileLimitsSchema } from "#protocol/file-limits.ts";
import { routeFor } from "#protocol/policy/routing.ts";
import { uploadSchema } from "#protocol/run.ts";
import { Bucket } from "../artifacts/bucket.ts";
import { storeFile } from "../artifacts/intake.ts";
import { infoOf } from "../artifacts/keys.ts";
import { keyOfLink } from "../artifacts/links.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { UploadClaims } from "../submit.ts";
import { addRoute, json, router } from "./router.ts";

/** Types that a browser shows without running anything. SVG, HTML, XML and PDF are not among them. */
const SHOWN_INLINE = /^(image\/(png|jpeg|gif|webp|avif)|(audio|video)\/[\w.-]+|text\/plain)$/;

export const fileRoutes = router();

addRoute(fileRoutes, "post", "/api/uploads", {
  summary: "Store a file for your runs to refer to",
  request: {
    query: z.object({ name: z.string().min(1).max(255) }),
    body: { content: { "*/*": { schema: { type: "string", format: "binary" } } } },
  },
  responses: { 201: json(uploadSchema, "The stored file") },
  async handler(c) {
    const { deployment, caller } = c.var;
    const { limits } = deployment.config;
    const { name } = c.req.valid("query");
    // Whoever may start no run has no use for an upload.
    routeFor(deployment.config, caller);
    const length = c.req.header("content-length");
    const whole = length === undefined ? await c.req.raw.blob() : undefined;
    const size = whole?.size ?? Number(length);
    const now = Date.now();
    await ledgerOf(c.env).admitUpload(caller.id, size, limits.upload_bytes_per_day, now + limits.file_retention_ms);
    const body = (whole?.stream() ?? c.req.raw.body ?? new Blob([]).stream()) as ReadableStream<Uint8Array>;
    const file = await storeFile(c.env.FILES, { name, type: c.req.header("content-type"), body, size }, limits, now);
    const claims: UploadClaims = { identity: caller.id, agents: caller.agents, file };
    const upload_id = await deployment.signer.seal("upload", claims);
    return c.json({ ...infoOf(file), upload_id }, 201);
  },
});

addRoute(fileRoutes, "get", "/api/uploads/limits", {
  summary: "Read the limits on a request's files",
  responses: { 200: json(fileLimitsSchema, "The limits in force") },
  handler: (c) => c.json(fileLimitsSchema.parse(c.get("deployment").config.limits), 200),
});

function stillKept<Found>(object: Found | undefined): Found {
  if (object === undefined) throw new SallyportError("expired", "This file is no longer kept.");
  return object;
}

/** The part of a file that a `Range` header asks for. A malformed header, or one with several parts, gets the whole. */
function partOf(size: number, header: string): { offset: number; length: number } | "unsatisfiable" | undefined {
  const { code, type, ranges } = parseRange(size, header);
  const [range] = ranges;
  const isMalformed = (code & 1) === 1;
  if (type !== "bytes" || isMalformed || ranges.length > 1 || size === 0) return undefined;
  return range ? { offset: range.start, length: range.end - range.start + 1 } : "unsatisfiable";
}

fileRoutes.get("/files/:id/:name", async (c) => {
  const { id, name } = c.req.param();
  const { expires = "", signature = "" } = c.req.query();
  const key = await keyOfLink(c.get("deployment").signer, { id, name, expires, signature }, Date.now());
  const header = c.req.header("range");
  const bucket = new Bucket(c.env);
  const size = header ? stillKept(await bucket.sizeOf(key)) : 0;
  const range = header ? partOf(size, header) : undefined;
  if (range === "unsatisfiable") return c.body(null, 416, { "content-range": `bytes */${size}` });
  const object = stillKept(await bucket.get(key, range));
  const type = object.type ?? "application/octet-stream";
  return new Response(object.body, {
    status: range ? 206 : 200,
    headers: {
      "content-type": type.startsWith("text/") ? `${type}; charset=utf-8` : type,
      "content-length": String(object.size),
      "accept-ranges": "bytes",
      ...(range && { "content-range": `bytes ${range.offset}-${range.offset + range.length - 1}/${size}` }),
      "content-disposition": contentDisposition(name, { type: SHOWN_INLINE.test(type) ? "inline" : "attachment" }),
      // An agent wrote this file, and the console lives in the same origin.
      "content-security-policy": "sandbox; default-src 'none'",
      "x-content-type-options": "nosniff",
      "referrer-policy": "no-referrer",
      "cache-control": "private, no-store",
    },
  });
});

import type { MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { Limits } from "#protocol/config/limits.ts";
import { SallyportError } from "#protocol/errors.ts";
import { fileTooLarge } from "#protocol/file-limits.ts";
import type { App } from "./router.ts";

export function limitBody(bytesFor: (limits: Limits, path: string) => number): MiddlewareHandler<App> {
  return (c, next) => {
    const maxSize = bytesFor(c.get("deployment").config.limits, c.req.path);
    const onError = (): never => {
      if (c.req.path === "/api/uploads") throw fileTooLarge(c.req.query("name") ?? "", maxSize);
      throw new SallyportError(
        "too_large",
        `The request's body is over ${maxSize} bytes.`,
        "Send large files with `POST /api/uploads`.",
      );
    };
    return bodyLimit({ maxSize, onError })(c, next);
  };
}

const TAKES_INLINE_FILES = /^\/(?:api\/runs|v1\/chat\/completions|v1\/responses|hooks\/reply|a2a\/.*)$/;

/** A Worker has 128 MB for all its requests, so inline files may add up to one file's limit. The rest are uploaded. */
export function bodyBytesFor(limits: Limits, path: string): number {
  if (path === "/api/uploads") return limits.file_bytes;
  return limits.request_bytes + (TAKES_INLINE_FILES.test(path) ? Math.ceil((limits.file_bytes * 4) / 3) : 0);
}

/** Failures in OpenAI's shape. */
import { SallyportError } from "#protocol/errors.ts";
import { refusalFor } from "../errors.ts";
import type { RequestContext } from "../router.ts";

interface OpenAiError {
  message: string;
  type: string;
  param: null;
  code: string;
}

function typeOf(status: number): string {
  if (status === 401) return "authentication_error";
  if (status === 403) return "permission_error";
  if (status === 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

/** Clients show the message alone, so the hint goes into it. */
export function failureOf(error: unknown, c: RequestContext): OpenAiError {
  const { message, hint, status, code } = refusalFor(error, c);
  return { message: hint ? `${message} ${hint}` : message, type: typeOf(status), param: null, code };
}

/** For a request that started nothing. Clients try a 429 or a 503 again, which is then safe. */
export function openAiRefusal(error: unknown, c: RequestContext): Response {
  const refusal = refusalFor(error, c);
  const { status } = refusal;
  const headers = new Headers({ "x-should-retry": String(status === 429 || status === 503) });
  if (refusal.retryAfter) headers.set("retry-after", String(refusal.retryAfter));
  if (status === 401) headers.set("www-authenticate", "Bearer");
  return Response.json({ error: failureOf(refusal, c) }, { status, headers });
}

export function invalid(message: string, hint?: string): SallyportError {
  return new SallyportError("invalid_request", message, hint);
}

/** 529 is Anthropic's "overloaded". */
const BUSY_STATUSES = new Set([429, 503, 529]);

/** A model's own "not now", for which nothing was done. A client is given its status and its wait, and may try again. */
export function isBusy(upstream: Response): boolean {
  return BUSY_STATUSES.has(upstream.status);
}

export function busyRefusal(error: unknown, upstream: Response, c: RequestContext): Response {
  const status = upstream.status === 429 ? 429 : 503;
  for (const name of ["retry-after", "retry-after-ms"]) c.header(name, upstream.headers.get(name) ?? undefined);
  return c.json({ error: { ...failureOf(error, c), type: typeOf(status) } }, status, { "x-should-retry": "true" });
}

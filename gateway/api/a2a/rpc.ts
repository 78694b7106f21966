/** JSON-RPC's envelope, and A2A's error codes. */
import { z } from "zod";
import { refusalFor } from "../errors.ts";
import { invalidRequest, type RequestContext } from "../router.ts";

export const CODES = {
  parse: -32700,
  request: -32600,
  method: -32601,
  params: -32602,
  internal: -32603,
  refused: -32000,
  noTask: -32001,
  notCancelable: -32002,
  noPush: -32003,
  unsupported: -32004,
  contentType: -32005,
  noExtendedCard: -32007,
  version: -32009,
} as const;

export class RpcError extends Error {
  readonly code: number;

  constructor(code: keyof typeof CODES, message: string) {
    super(message);
    this.code = CODES[code];
  }
}

export const callSchema = z.object({
  jsonrpc: z.literal("2.0"),
  id: z.union([z.string().max(1024), z.number(), z.null()]).default(null),
  method: z.string().max(256),
  params: z.unknown().optional(),
});
export type Call = z.infer<typeof callSchema>;

export function paramsOf<Schema extends z.ZodType>(call: Call, schema: Schema): z.output<Schema> {
  const parsed = schema.safeParse(call.params);
  if (!parsed.success) throw invalidRequest(parsed.error);
  return parsed.data;
}

/** With no `error` key at all, since CoWork takes even a null one for a failure. */
export function success(id: Call["id"], result: object): string {
  return JSON.stringify({ jsonrpc: "2.0", id, result });
}

const CODE_FOR: Record<string, number> = {
  invalid_request: CODES.params,
  too_large: CODES.params,
  not_found: CODES.noTask,
  internal: CODES.internal,
};

function errorOf(cause: unknown, c: RequestContext): { code: number; message: string } {
  if (cause instanceof RpcError) return { code: cause.code, message: cause.message };
  const { code, message, hint } = refusalFor(cause, c);
  return { code: CODE_FOR[code] ?? CODES.refused, message: hint ? `${message} ${hint}` : message };
}

export function failure(id: Call["id"], cause: unknown, c: RequestContext): string {
  return JSON.stringify({ jsonrpc: "2.0", id, error: errorOf(cause, c) });
}

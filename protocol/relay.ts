/**
 * One HTTP call that a runner makes for the gateway. On a `dial`, the runner opens a WebSocket to
 * `/runner/relay/{id}`. Each side then sends its head as JSON, its body as binary frames, and `RELAY_END`.
 * A close before that is a failure.
 */
import { z } from "zod";

export const RELAY_END = "end";
export const RELAY_FRAME_BYTES = 256 * 1024;

const headersSchema = z.record(z.string(), z.string());

/** The gateway names an agent and a path below its endpoint. Only the runner knows the origin and the key. */
export const relayRequestSchema = z.object({
  agent: z.string(),
  method: z.enum(["GET", "POST", "PUT", "PATCH", "DELETE"]),
  path: z.string(),
  headers: headersSchema,
});
export type RelayRequest = z.infer<typeof relayRequestSchema>;

export const relayResponseSchema = z.union([
  z.object({ status: z.int().min(200).max(599), headers: headersSchema }),
  z.object({ error: z.string() }),
]);
export type RelayResponse = z.infer<typeof relayResponseSchema>;

/** The URL of `path` below `endpoint`. Nothing, if dots or an authority in it would lead anywhere else. */
export function urlBelow(endpoint: string, path: string): URL | undefined {
  const base = new URL(endpoint);
  if (path === "") return base;
  const folder = base.pathname.replace(/\/$/, "");
  const url = /^[/?]/.test(path) ? URL.parse(base.origin + folder + path) : null;
  const inside = url?.origin === base.origin && `${url.pathname}/`.startsWith(`${folder}/`);
  return inside && !/%2f|%5c/i.test(url.pathname.slice(folder.length)) ? url : undefined;
}

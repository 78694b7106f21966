/** Carries one request out and its response back, for the proxy and for brokers alike. */
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import type { Readable, Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import zlib from "node:zlib";
import type { RequestHead } from "./http-client.ts";
import type { Masker } from "./masker.ts";
import { Refusal } from "./refusal.ts";
import type { Meter } from "./traffic.ts";

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings|expect)$/;
const MAX_ENCODINGS = 2;
const DECODERS = new Map<string, () => Transform>([
  ["gzip", zlib.createGunzip],
  ["x-gzip", zlib.createGunzip],
  ["deflate", zlib.createInflate],
  ["br", zlib.createBrotliDecompress],
  ["zstd", zlib.createZstdDecompress],
]);

export interface Exchange {
  request: IncomingMessage;
  response: ServerResponse;
  /** Aborts when the agent stops listening. */
  signal: AbortSignal;
}

export interface Answer {
  upstream: IncomingMessage;
  masker: Masker;
  /** Set over the upstream's own. */
  headers?: Record<string, string>;
  /** Sees the decoded body as it passes. */
  observer?: Transform | undefined;
}

function listOf(header: string | undefined): string[] {
  return (header ?? "").toLowerCase().match(/[^\s,]+/g) ?? [];
}

function headBytes(message: IncomingMessage): number {
  return message.rawHeaders.reduce((sum, part) => sum + part.length + 2, message.url?.length ?? 0);
}

/** `inspected` says that the response will be read, so only an encoding that we can undo is asked for. */
export function outgoingHead(request: IncomingMessage, path: string, inspected: boolean): RequestHead {
  const named = listOf(request.headers.connection).filter((name) => name !== "content-length");
  const headers: IncomingHttpHeaders = Object.fromEntries(
    Object.entries(request.headers).filter(([name]) => !HOP_BY_HOP.test(name) && !named.includes(name)),
  );
  // A body always keeps its framing, or the server would read it as a second request.
  if (request.headers["transfer-encoding"]) headers["transfer-encoding"] = "chunked";
  if (inspected) headers["accept-encoding"] = listOf(headers["accept-encoding"]).includes("gzip") ? "gzip" : "identity";
  return { method: request.method ?? "GET", path, headers };
}

function decodersFor({ headers }: IncomingMessage): Transform[] {
  const encodings = [...listOf(headers["content-encoding"]), ...listOf(headers["transfer-encoding"])].filter(
    (name) => name !== "identity" && name !== "chunked",
  );
  return encodings.toReversed().map((name) => {
    const create = encodings.length <= MAX_ENCODINGS && DECODERS.get(name);
    if (!create) throw new Refusal(502, "the response is in an encoding that cannot be checked for secrets");
    return create();
  });
}

async function relay({ request, response }: Exchange, answer: Answer, meter: Meter): Promise<void> {
  const { upstream, masker, observer, headers: added = {} } = answer;
  const status = upstream.statusCode ?? 502;
  const empty = request.method === "HEAD" || status === 204 || status === 304;
  const decoders = !empty && (observer || !masker.isEmpty) ? decodersFor(upstream) : [];
  const dropped = [...Object.keys(added), ...(decoders.length > 0 ? ["content-encoding", "content-length"] : [])];
  const headers = upstream.rawHeaders.flatMap((name, index, all) => {
    if (index % 2 === 1 || HOP_BY_HOP.test(name.toLowerCase()) || dropped.includes(name.toLowerCase())) return [];
    return [masker.text(name, "latin1"), masker.text(all[index + 1] ?? "", "latin1")];
  });
  meter.add("bytes_received", headBytes(upstream));
  response.writeHead(status, [...headers, ...Object.entries(added).flat()]);
  if (upstream.readableLength === 0) response.flushHeaders();
  const checks = [...(observer ? [observer] : []), ...(masker.isEmpty ? [] : [masker.stream()])];
  await pipeline([upstream, ...decoders, meter.stream("bytes_received"), ...checks, response]);
}

/** `send` makes the upstream request from the agent's body, and says what the response must not show. */
export async function forward(
  exchange: Exchange,
  meter: Meter,
  send: (body: Readable) => Promise<Answer>,
): Promise<void> {
  const { request } = exchange;
  meter.add("bytes_sent", headBytes(request));
  // A failure on the way out must leave the agent's connection open for the answer, so this is no pipeline.
  const body = request.pipe(meter.stream("bytes_sent")).on("error", () => {});
  request.on("error", (error) => body.destroy(error));
  try {
    const answer = await send(body);
    await relay(exchange, answer, meter).catch((error: unknown) => {
      answer.upstream.destroy();
      throw error;
    });
  } finally {
    request.unpipe(body).resume();
  }
}

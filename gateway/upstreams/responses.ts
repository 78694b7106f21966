/** Reads what an upstream answers, within bounds. */
import { EventSourceParserStream, type EventSourceMessage } from "eventsource-parser/stream";
import { z } from "zod";
import { SallyportError, saysKeyIsRefused } from "#protocol/errors.ts";
import { clip, MIB } from "../text.ts";

/** Room for one file of the default size, as base64. */
const MAX_JSON_BYTES = 36 * MIB;
const MAX_STREAM_BYTES = 64 * MIB;

export function upstreamError(message: string, hint?: string): SallyportError {
  return new SallyportError("upstream_error", clip(message, 1000), hint);
}

function bounded(response: Response, maxBytes: number): ReadableStream<Uint8Array> {
  let size = 0;
  return (response.body ?? new Blob([]).stream()).pipeThrough(
    new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        size += chunk.byteLength;
        if (size > maxBytes) throw upstreamError(`The upstream's answer is over ${maxBytes} bytes.`);
        controller.enqueue(chunk);
      },
    }),
  );
}

export function parseAnswer<Answer>(text: string, schema: z.ZodType<Answer>): Answer {
  try {
    return schema.parse(JSON.parse(text));
  } catch (error) {
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : "It is not JSON.";
    throw upstreamError(`The upstream's answer was not understood. ${cause}`);
  }
}

function readText(response: Response): Promise<string> {
  // A body cannot pass its stated length, unless it is compressed. Counting takes a stream, which is slow.
  const { headers } = response;
  const isShort =
    !headers.has("content-encoding") && Number(headers.get("content-length") ?? Infinity) <= MAX_JSON_BYTES;
  return isShort ? response.text() : new Response(bounded(response, MAX_JSON_BYTES)).text();
}

export async function readAnswer<Answer>(response: Response, schema: z.ZodType<Answer>): Promise<Answer> {
  return parseAnswer(await readText(response), schema);
}

export function readEvents(response: Response): AsyncIterable<EventSourceMessage> {
  return bounded(response, MAX_STREAM_BYTES)
    .pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream());
}

export const errorTextSchema = z.union([
  z.string(),
  z.object({ message: z.string() }).transform(({ message }) => message),
]);

const usualReason = z.object({ error: errorTextSchema }).transform(({ error }) => error);

/** A refused key is never quoted, since some services repeat it in their answer. */
export async function expectOk(response: Response, reasonSchema: z.ZodType<string> = usualReason): Promise<Response> {
  if (response.ok) return response;
  const { status } = response;
  const body = await readText(response).catch(() => "");
  if (status === 403 && response.headers.get("server") === "cloudflare" && /^(<|error code: )/.test(body.trim())) {
    const fix = "Let the gateway's requests past that zone's bot protection and Access rules.";
    throw upstreamError("Cloudflare, in front of the upstream, blocked the call (403).", fix);
  }
  if (status === 524) {
    const fix = 'Set via = "runner", with an `endpoint` that is not behind Cloudflare.';
    throw upstreamError(
      "Cloudflare gave up on the upstream after about two minutes of silence (524). It may still be at work.",
      fix,
    );
  }
  if (status === 401 || status === 403 || (status === 400 && saysKeyIsRefused(body)))
    throw upstreamError(`The upstream refused our credentials (${status}).`);
  const reason = await readAnswer(new Response(body), reasonSchema).catch(() => undefined);
  throw upstreamError(`The upstream answered ${status}${reason ? `: ${reason}` : "."}`);
}

/** For a call of which only the status matters. Those in `alsoFine` count as success too. */
export async function expectDone(response: Response, alsoFine: number[] = []): Promise<void> {
  if (!alsoFine.includes(response.status)) await expectOk(response);
  await response.body?.cancel();
}

/** For a probe with an empty body. Credentials are checked first, so a complaint about the body shows that they are good. */
export function expectRefusal(response: Response): Promise<void> {
  return expectDone(response, [400, 422]);
}

/** Reads a chat completion, streamed or not. */
import { z } from "zod";
import type { AgentEvent } from "#protocol/events.ts";
import type { Usage } from "#protocol/run.ts";
import { clip } from "../../text.ts";
import { errorTextSchema, parseAnswer, readAnswer, readEvents, upstreamError } from "../responses.ts";

const words = z.string().nullish();

// Loose, since a piece may be passed on whole.
const contentSchema = z
  .looseObject({
    content: words,
    reasoning_content: words,
    tool_calls: z.array(z.looseObject({ id: words, function: z.looseObject({ name: words }).nullish() })).nullish(),
  })
  .nullish();

const pieceSchema = z.compile(
  z.looseObject({
    choices: z
      .array(
        z.looseObject({ index: z.int().nullish(), delta: contentSchema, message: contentSchema, finish_reason: words }),
      )
      .nullish(),
    usage: z.looseObject({ prompt_tokens: z.int().default(0), completion_tokens: z.int().default(0) }).nullish(),
    error: errorTextSchema.nullish(),
  }),
);
/** A chunk of a stream, or the whole of an answer that is not streamed. */
export type Piece = z.output<typeof pieceSchema>;

export function isStream(response: Response): boolean {
  return response.headers.get("content-type")?.includes("text/event-stream") ?? false;
}

async function wholeAnswer(response: Response): Promise<Piece> {
  const whole = await readAnswer(response, pieceSchema);
  if (!whole.error && !whole.choices?.length) throw upstreamError("The upstream's answer is not a chat completion.");
  return whole;
}

/** An error in the stream fails it, and so does an end without a reason: neither may look like a short answer. */
export async function readCompletion(
  response: Response,
  emit: (event: AgentEvent) => void,
  onPiece?: (piece: Piece) => Promise<void> | void,
): Promise<{ text: string; usage?: Usage }> {
  let text = "";
  let usage: Usage | undefined;
  let complete = false;
  async function take(piece: Piece): Promise<void> {
    if (piece.error) throw upstreamError(piece.error);
    const choice = piece.choices?.find(({ index }) => !index);
    if (choice?.finish_reason === "error") throw upstreamError("The upstream ended its answer with an error.");
    await onPiece?.(piece);
    const { content, reasoning_content, tool_calls } = choice?.delta ?? choice?.message ?? {};
    if (reasoning_content) emit({ type: "thinking", text: reasoning_content });
    if (content) emit({ type: "text", text: content });
    for (const { id, function: tool } of tool_calls ?? []) {
      if (id && tool?.name)
        emit({ type: "tool_call", id: clip(id, 200), name: clip(tool.name, 200), status: "pending" });
    }
    text += content ?? "";
    complete ||= Boolean(choice?.finish_reason);
    if (choice?.finish_reason === "length")
      emit({ type: "status", message: "The model stopped at its length limit.", notice: true });
    if (piece.usage)
      usage = { input_tokens: piece.usage.prompt_tokens, output_tokens: piece.usage.completion_tokens, cost_usd: null };
  }
  if (!isStream(response)) {
    await take(await wholeAnswer(response));
    return { text, usage };
  }
  for await (const { event = "message", data } of readEvents(response)) {
    if (data === "[DONE]") return { text, usage };
    if (event === "message" || event === "error") await take(parseAnswer(data, pieceSchema));
  }
  if (!complete) throw upstreamError("The upstream's answer broke off.");
  return { text, usage };
}

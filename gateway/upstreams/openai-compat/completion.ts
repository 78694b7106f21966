/** Reads a chat completion, streamed or not. */
import { z } from "zod";
import type { AgentEvent } from "#protocol/events.ts";
import type { Usage } from "#protocol/run.ts";
import { errorTextSchema, parseAnswer, readAnswer, readEvents, upstreamError } from "../responses.ts";

const contentSchema = z.object({ content: z.string().nullish(), reasoning_content: z.string().nullish() }).nullish();

const pieceSchema = z.object({
  choices: z
    .array(z.object({ delta: contentSchema, message: contentSchema, finish_reason: z.string().nullish() }))
    .nullish(),
  usage: z.object({ prompt_tokens: z.int().default(0), completion_tokens: z.int().default(0) }).nullish(),
  error: errorTextSchema.nullish(),
});

async function* piecesOf(response: Response): AsyncGenerator<z.output<typeof pieceSchema> | "complete", void, void> {
  if (!response.headers.get("content-type")?.includes("text/event-stream")) {
    yield await readAnswer(response, pieceSchema);
    return yield "complete";
  }
  for await (const { event = "message", data } of readEvents(response)) {
    if (data === "[DONE]") return yield "complete";
    if (event === "message" || event === "error") yield parseAnswer(data, pieceSchema);
  }
}

/** An error in the stream fails it, and so does an end without a reason: neither may look like a short answer. */
export async function readCompletion(
  response: Response,
  emit: (event: AgentEvent) => void,
): Promise<{ text: string; usage?: Usage }> {
  let text = "";
  let usage: Usage | undefined;
  let complete = false;
  for await (const piece of piecesOf(response)) {
    complete ||= piece === "complete";
    if (piece === "complete") break;
    if (piece.error) throw upstreamError(piece.error);
    const [choice] = piece.choices ?? [];
    const { content, reasoning_content } = choice?.delta ?? choice?.message ?? {};
    if (reasoning_content) emit({ type: "thinking", text: reasoning_content });
    if (content) emit({ type: "text", text: content });
    text += content ?? "";
    complete ||= Boolean(choice?.finish_reason);
    if (choice?.finish_reason === "length")
      emit({ type: "status", message: "The model stopped at its length limit.", notice: true });
    if (piece.usage)
      usage = { input_tokens: piece.usage.prompt_tokens, output_tokens: piece.usage.completion_tokens, cost_usd: null };
  }
  if (!complete) throw upstreamError("The upstream's answer broke off.");
  return { text, usage };
}

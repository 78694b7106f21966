/** `POST /v1/chat/completions`. */
import { z } from "zod";
import type { Usage } from "#protocol/run.ts";
import { readJson, type RequestContext } from "../router.ts";
import { sessionOf, startAnswer, targetOf, type Answer } from "./answer.ts";
import { choreAnswer } from "./chores.ts";
import { failureOf } from "./errors.ts";
import { formatSchema, withFormat } from "./format.ts";
import { messageSchema, readMessage } from "./messages.ts";
import { anyChatSchema, keptFieldsOf, modelAgentOf, passesThrough, passThrough } from "./pass-through.ts";
import { promptOf } from "./prompt.ts";
import { respondPlain, respondStreamed } from "./respond.ts";

/** Other fields reach only a plain model: an agent has its own tools and sampling. */
const requestSchema = z.object({
  model: z.string().max(512).optional(),
  messages: z.array(messageSchema).min(1),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
  response_format: formatSchema,
  n: z.literal(1, "must be 1, as a run gives one answer").nullish(),
});

function usageOf(usage: Usage | undefined): object {
  const { input_tokens = 0, output_tokens = 0 } = usage ?? {};
  return { prompt_tokens: input_tokens, completion_tokens: output_tokens, total_tokens: input_tokens + output_tokens };
}

function envelope({ id, created, model }: Answer, object: string): object {
  return { id: `chatcmpl-${id}`, object, created, model };
}

function streamed(c: RequestContext, answer: Answer, withUsage: boolean): Response {
  const frame = (data: object): string => `data: ${JSON.stringify(data)}\n\n`;
  const base = { ...envelope(answer, "chat.completion.chunk"), ...(withUsage && { usage: null }) };
  const chunk = (delta: object, finish_reason: "stop" | null = null): string =>
    frame({ ...base, choices: [{ index: 0, delta, finish_reason }] });
  return respondStreamed(
    c,
    answer,
    async (write) => {
      await write(chunk({ role: "assistant", content: "" }));
      const ending = await answer
        .finish(({ kind, text }) => write(chunk(kind === "reply" ? { content: text } : { reasoning_content: text })))
        .then(
          ({ usage }) => chunk({}, "stop") + (withUsage ? frame({ ...base, choices: [], usage: usageOf(usage) }) : ""),
          (error: unknown) => frame({ error: failureOf(error, c) }),
        );
      await write(`${ending}data: [DONE]\n\n`);
    },
    // SDKs swallow comments, so a client that times the gaps between chunks needs one of these too.
    chunk({ content: "" }),
  );
}

async function begin(
  c: RequestContext,
  request: z.infer<typeof requestSchema>,
  modelFields?: Record<string, unknown>,
): Promise<Answer> {
  const messages = request.messages.map(readMessage);
  const chore = choreAnswer(request.model, messages);
  if (chore) return chore;
  const target = targetOf(c, request.model);
  const session = sessionOf(c, target.agent);
  const { message, files, assumed } = promptOf(messages, session !== undefined);
  // A plain model is sent the format itself.
  const asked = modelFields ? message : withFormat(c, target.agent, message, request.response_format);
  return startAnswer(c, target, { message: asked, files, session, assumed }, modelFields);
}

export async function chatCompletion(c: RequestContext): Promise<Response> {
  const anyRequest = await readJson(c, anyChatSchema);
  const target = modelAgentOf(c, anyRequest.model);
  if (target && passesThrough(c, target.agent, anyRequest)) return passThrough(c, target, anyRequest);
  const request = await readJson(c, requestSchema);
  const answer = await begin(c, request, target && keptFieldsOf(anyRequest));
  if (request.stream) return streamed(c, answer, request.stream_options?.include_usage === true);
  return respondPlain(c, answer, ({ text, usage }) => ({
    ...envelope(answer, "chat.completion"),
    choices: [
      { index: 0, message: { role: "assistant", content: text, refusal: null }, finish_reason: "stop", logprobs: null },
    ],
    usage: usageOf(usage),
  }));
}

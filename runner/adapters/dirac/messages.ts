/** Dirac's `--json` output. Earlier releases print `say` lines, and later ones cards. Both are read into one form. */
import { z } from "zod";
import type { TurnEvent } from "../api.ts";
import { asText } from "../coding/tools.ts";

export type DiracMessage =
  | TurnEvent
  | { type: "completion" | "error"; text: string }
  | { type: "request"; id: string; input: number; output: number; cost: number };

const count = z.number().catch(0);

const STATUSES = new Map<string, "pending" | "running" | "completed">([
  ["building", "pending"],
  ["pending", "pending"],
  ["waiting_for_input", "pending"],
  ["running", "running"],
  ["success", "completed"],
]);

const cardSchema = z
  .object({
    id: z.string(),
    kind: z.string().optional(),
    header: z.string(),
    toolName: z.string().optional(),
    status: z.string(),
    body: z.string().optional(),
    rawInput: z.unknown().optional(),
  })
  .refine(({ kind }) => !kind?.startsWith("resume_"))
  .transform(({ id, kind, header, toolName, status, body, rawInput }): DiracMessage => {
    if (kind === "task_completion") return { type: "completion", text: status === "success" ? (body ?? "") : "" };
    return {
      type: "tool_call",
      id,
      status: STATUSES.get(status) ?? "failed",
      name: toolName,
      title: header,
      input: asText(rawInput),
      output: body,
    };
  });

const requestSchema = z.object({
  tokensIn: count,
  tokensOut: count,
  cacheReads: count,
  cacheWrites: count,
  cost: count,
});

/** What it says on the way is its working, and never a reply. */
const sayingSchema = z
  .object({ type: z.literal("say"), say: z.string(), text: z.string().min(1), partial: z.literal(false).optional() })
  .transform(({ say, text }): DiracMessage => {
    if (say === "completion_result") return { type: "completion", text };
    return say === "text" || say === "reasoning"
      ? { type: "thinking", text: `${text}\n` }
      : { type: "log", text: `${say}: ${text}\n` };
  });

export const diracMessageSchema: z.ZodType<DiracMessage> = z.union([
  sayingSchema,
  z
    .object({ type: z.literal("task_started"), taskId: z.string() })
    .transform(({ taskId }): DiracMessage => ({ type: "session", id: taskId })),
  z
    .object({ type: z.literal("error"), message: z.string() })
    .transform(({ message }): DiracMessage => ({ type: "error", text: message })),
  z.object({ content: z.object({ card: cardSchema }) }).transform(({ content }) => content.card),
  z
    .object({
      content: z.object({
        content: z.string(),
        role: z.literal("assistant").optional(),
        isCompletion: z.boolean().optional(),
      }),
    })
    .transform(({ content }): DiracMessage =>
      content.isCompletion
        ? { type: "completion", text: content.content }
        : { type: "thinking", text: `${content.content}\n` },
    ),
  z
    .object({ id: z.string(), content: z.object({ status: requestSchema }) })
    .transform(({ id, content: { status } }): DiracMessage => {
      const input = status.tokensIn + status.cacheReads + status.cacheWrites;
      return { type: "request", id, input, output: status.tokensOut, cost: status.cost };
    }),
]);

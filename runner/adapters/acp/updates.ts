/** Turns a session's updates into events, whether they come through the SDK or from acpx's output. */
import { z } from "zod";
import type { ToolCall, ToolRequest, Turn, TurnResult } from "../api.ts";
import { costOfTurn } from "../coding/cost.ts";
import { reported } from "../coding/failure.ts";
import { thoseThatFit } from "../coding/lines.ts";
import { asText, commandIn, unifiedDiff } from "../coding/tools.ts";

const MAX_OPEN_CALLS = 64;
const MAX_REMEMBERED_CHARS = 128 * 1024;

const textSchema = z.object({ text: z.string() });
const optional = <Value>(schema: z.ZodType<Value>): z.ZodType<Value | undefined> => schema.optional().catch(undefined);

const contentSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("content"), content: textSchema }),
  z.object({ type: z.literal("diff"), path: z.string(), oldText: z.string().nullish(), newText: z.string() }),
]);

const toolCallSchema = z.object({
  toolCallId: z.string().max(1024),
  name: optional(z.string()),
  title: optional(z.string()),
  kind: optional(z.string()),
  status: optional(z.enum(["pending", "in_progress", "completed", "failed"])),
  content: z.unknown().optional().transform(thoseThatFit(contentSchema)),
  rawInput: z.unknown().optional(),
  rawOutput: z.unknown().optional(),
});
export type AcpToolCall = z.infer<typeof toolCallSchema>;

const planSchema = z.array(z.object({ content: z.string(), status: z.enum(["pending", "in_progress", "completed"]) }));

const updateSchema = z.discriminatedUnion("sessionUpdate", [
  z.object({ sessionUpdate: z.enum(["agent_message_chunk", "agent_thought_chunk"]), content: textSchema }),
  toolCallSchema.extend({ sessionUpdate: z.enum(["tool_call", "tool_call_update"]) }),
  z.object({ sessionUpdate: z.literal("plan"), entries: planSchema }),
  z.object({
    sessionUpdate: z.literal("usage_update"),
    used: z.number(),
    size: z.number(),
    cost: optional(z.object({ amount: z.number(), currency: z.literal("USD") })),
  }),
]);
const notificationSchema = z.object({ update: updateSchema });

const count = z.number().catch(0);
const stopSchema = z.object({
  stopReason: z.string(),
  usage: optional(
    z.object({ inputTokens: count, cachedReadTokens: count, cachedWriteTokens: count, outputTokens: count }),
  ),
});

const KINDS = new Map<string | undefined, ToolRequest["kind"]>([
  ["read", "read"],
  ["search", "read"],
  ["think", "read"],
  ["edit", "edit"],
  ["delete", "edit"],
  ["move", "edit"],
  ["execute", "execute"],
  ["fetch", "fetch"],
]);

/** All that has been said of a call. A request for permission may name it by its id alone. */
export interface KnownCall {
  name?: string;
  title?: string;
  kind?: string;
  input?: string;
  command?: string;
  text?: string;
  diff?: string;
  status?: ToolCall["status"];
}

export function describeCall({ name, title, kind, input, command, text, diff }: KnownCall): ToolRequest {
  const tool = name ?? kind ?? "other";
  const subject =
    (kind === "execute" ? command : undefined) ?? [title ?? tool, diff ?? input ?? text].filter(Boolean).join("\n");
  // A title is the agent's summary, so no rule for commands may be matched against it.
  return { tool, subject, kind: kind === "execute" && !command ? "other" : (KINDS.get(kind) ?? "other") };
}

function factsOf({ name, title, kind, rawInput, content }: AcpToolCall): KnownCall {
  const text = content.flatMap((part) => (part.type === "content" ? part.content.text : [])).join("\n");
  const diffs = content
    .slice(0, 20)
    .flatMap((part) => (part.type === "diff" ? (unifiedDiff(part.path, part.oldText ?? "", part.newText) ?? []) : []));
  const facts = {
    name,
    title,
    kind,
    input: asText(rawInput),
    command: commandIn(rawInput),
    text,
    diff: diffs.join(""),
  };
  // What is cut here is still too long to be put to a person, so nobody allows half of something.
  const kept = Object.entries(facts).flatMap(([key, value]) =>
    value && value !== "{}" ? [[key, value.slice(0, MAX_REMEMBERED_CHARS)]] : [],
  );
  return Object.fromEntries(kept) as KnownCall;
}

export class Updates {
  readonly #turn: Turn<unknown>;
  readonly #open = new Map<string, KnownCall>();
  #sessionCost: number | undefined;
  #saidSomething = false;
  #refused = false;

  constructor(turn: Turn<unknown>) {
    this.#turn = turn;
  }

  /** Takes the params of `session/update`. */
  read(params: unknown): void {
    const { emit } = this.#turn;
    const update = notificationSchema.safeParse(params).data?.update;
    if (!update) return;
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
        this.#saidSomething = true;
        return emit({ type: "text", text: update.content.text });
      case "agent_thought_chunk":
        return emit({ type: "thinking", text: update.content.text });
      case "plan":
        return emit({ type: "status", plan: update.entries.map(({ content, status }) => ({ text: content, status })) });
      case "usage_update":
        this.#sessionCost = update.cost?.amount ?? this.#sessionCost;
        return emit({ type: "status", context: { used: update.used, size: update.size } });
      default:
        this.fold(update);
    }
  }

  /** Takes a tool call, from an update or from a request for permission. */
  fold(raw: unknown): KnownCall {
    const update = toolCallSchema.parse(raw);
    const id = update.toolCallId;
    const facts = factsOf(update);
    const earlier = this.#open.get(id);
    const status = update.status === "in_progress" ? "running" : (update.status ?? earlier?.status ?? "pending");
    const known = { ...earlier, ...facts, status };
    const ended = status === "completed" || status === "failed";
    this.#open.delete(id);
    if (!ended && this.#open.size < MAX_OPEN_CALLS) this.#open.set(id, known);
    const { title, input, diff } = facts;
    const output = ended ? (facts.text ?? asText(update.rawOutput)) : undefined;
    this.#turn.emit({ type: "tool_call", id, status, name: known.name ?? known.kind, title, input, diff, output });
    return known;
  }

  noteRefusal(): void {
    this.#refused = true;
    this.#saidSomething = false;
  }

  /** Takes the answer to `session/prompt`. */
  finish(id: string, answer: unknown): TurnResult {
    const { emit, resume } = this.#turn;
    const { stopReason, usage } = stopSchema.parse(answer);
    const total = this.#sessionCost;
    if (usage || total !== undefined) {
      const input_tokens = usage ? usage.inputTokens + usage.cachedReadTokens + usage.cachedWriteTokens : 0;
      const cost_usd = total === undefined ? null : costOfTurn(total, resume);
      emit({ type: "usage", input_tokens, output_tokens: usage?.outputTokens ?? 0, cost_usd });
    }
    // Some agents end the turn, and call it cancelled, when a tool is refused.
    const stoppedByRefusal = this.#refused && ["cancelled", "end_turn"].includes(stopReason);
    if (stopReason !== "end_turn" && !stoppedByRefusal) throw reported(`It stopped early: ${stopReason}.`, false);
    if (stoppedByRefusal && !this.#saidSomething)
      emit({ type: "text", text: "The agent stopped, as a tool was refused." });
    return { state: { id, cost: String(total ?? resume?.cost ?? 0) } };
  }
}

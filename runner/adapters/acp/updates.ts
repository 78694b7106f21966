/** Turns a session's updates into events, whether they come through the SDK or from acpx's output. */
import { z } from "zod";
import type { Turn, TurnResult } from "../api.ts";
import { costOfTurn } from "../coding/cost.ts";
import { reported } from "../coding/failure.ts";
import { Calls, optional, textSchema, toolCallSchema } from "./calls.ts";
import type { Profile } from "./profile.ts";

const planSchema = z.array(z.object({ content: z.string(), status: z.enum(["pending", "in_progress", "completed"]) }));

const updateSchema = z.discriminatedUnion("sessionUpdate", [
  z.object({ sessionUpdate: z.enum(["agent_message_chunk", "agent_thought_chunk"]), content: textSchema }),
  toolCallSchema.extend({ sessionUpdate: z.enum(["tool_call", "tool_call_update"]) }),
  z.object({ sessionUpdate: z.literal("notice"), title: z.string() }),
  // Codex's adapter has no other way to say that the text it sends is an error.
  z.object({
    sessionUpdate: z.literal("session_info_update"),
    _meta: z.object({ codex: z.object({ threadStatus: z.object({ type: z.literal("systemError") }) }) }),
  }),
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

/** Where the running total of a new process begins. */
export function costAtLaunch({ resume }: Turn<unknown>, profile: Profile | undefined): number {
  return profile?.costIsOfProcess ? 0 : Number(resume?.cost ?? 0);
}

export class Updates {
  readonly #turn: Turn<unknown>;
  readonly calls: Calls;
  readonly #costBefore: number;
  #sessionCost: number | undefined;
  #saidSomething = false;
  #refused = false;
  /** Set once the agent has signalled a failure, to what it has said since. */
  #failure: string | undefined;

  constructor(turn: Turn<unknown>, costBefore: number) {
    this.#costBefore = costBefore;
    this.#turn = turn;
    this.calls = new Calls(turn.emit);
  }

  /** Takes the params of `session/update`. */
  read(params: unknown): void {
    const { emit } = this.#turn;
    const update = notificationSchema.safeParse(params).data?.update;
    if (!update) return;
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
        if (this.#failure === undefined) return this.#say(update.content.text);
        this.#failure ||= update.content.text;
        return;
      case "agent_thought_chunk":
        return emit({ type: "thinking", text: update.content.text });
      case "notice":
        return emit({ type: "status", message: update.title });
      case "session_info_update":
        this.#failure ??= "";
        return;
      case "plan":
        return emit({ type: "status", plan: update.entries.map(({ content, status }) => ({ text: content, status })) });
      case "usage_update":
        this.#sessionCost = update.cost?.amount ?? this.#sessionCost;
        return emit({ type: "status", context: { used: update.used, size: update.size } });
      default:
        this.#saidSomething = false;
        return this.calls.update(update);
    }
  }

  get totalCost(): number {
    return this.#sessionCost ?? this.#costBefore;
  }

  /** No text has come since the last tool call. */
  get silent(): boolean {
    return !this.#saidSomething;
  }

  #say(text: string): void {
    this.#saidSomething = true;
    this.#turn.emit({ type: "text", text });
  }

  noteRefusal(): void {
    this.#refused = true;
    this.#saidSomething = false;
  }

  /** Takes the answer to `session/prompt`. */
  finish(id: string, answer: unknown): TurnResult {
    const { emit } = this.#turn;
    const { stopReason, usage } = stopSchema.parse(answer);
    const total = this.#sessionCost;
    if (usage || total !== undefined) {
      const input_tokens = usage ? usage.inputTokens + usage.cachedReadTokens + usage.cachedWriteTokens : 0;
      const cost_usd = total === undefined ? null : costOfTurn(total, this.#costBefore);
      emit({ type: "usage", input_tokens, output_tokens: usage?.outputTokens ?? 0, cost_usd });
    }
    if (this.#failure !== undefined) throw reported(this.#failure.trim() || "A model call failed.");
    // Some agents end the turn, and call it cancelled, when a tool is refused.
    const stoppedByRefusal = this.#refused && ["cancelled", "end_turn"].includes(stopReason);
    if (stopReason !== "end_turn" && !stoppedByRefusal) throw reported(`It stopped early: ${stopReason}.`, false);
    if (stoppedByRefusal && this.silent) this.#say("The agent stopped, as a tool was refused.");
    return { state: { id, cost: String(this.totalCost) } };
  }
}

/** Commands that only tell. */
import type { Usage } from "#protocol/run.ts";
import { findRoute } from "#protocol/policy/routing.ts";
import { duration, inlineCode } from "../../text.ts";
import { chatOf, seatOf } from "../inbox/chat-turn.ts";
import { unfinishedRuns, usageOf } from "../runs/store.ts";
import { statusOf } from "../runs/transitions.ts";
import { currentSession } from "../sessions/sessions.ts";
import type { Command } from "./command.ts";

export const status: Command = {
  usage: "!status",
  summary: "Show your agent and what is running",
  run(visit) {
    const { context } = visit;
    const seat = seatOf(visit);
    const session = currentSession(context, seat);
    const runs = unfinishedRuns(context);
    const active = runs.filter((run) => run.phase !== "lined_up");
    const lines = [
      `Agent: ${inlineCode(seat.agent.id)}${session ? `, session ${inlineCode(session.name)}` : ""}`,
      ...active.map((run) => {
        const elapsed = duration(context.now() - (run.startedAt ?? run.createdAt));
        return `${inlineCode(run.agent.id)} for ${inlineCode(run.identity)}: ${statusOf(run)}, ${elapsed}`;
      }),
      ...(runs.length === 0 ? ["Nothing is running."] : []),
      ...(runs.length > active.length ? [`Messages in line: ${runs.length - active.length}`] : []),
    ];
    return lines.map((line) => `- ${line}`).join("\n");
  },
};

export const whoami: Command = {
  usage: "!whoami",
  summary: "Show who you are here",
  run(visit) {
    const { caller, deployment, message } = visit;
    const rule = findRoute(deployment.config, caller, chatOf(visit))?.rule;
    return [
      `You are ${inlineCode(caller.id)} (${caller.role}).`,
      caller.groups.length > 0 && `Groups: ${caller.groups.map(inlineCode).join(", ")}.`,
      `This is chat ${inlineCode(message.address.chat)} of ${inlineCode(visit.channel)}, where your id is ${inlineCode(message.sender.id)}.`,
      rule ? `Routing rule ${rule} applies.` : "No routing rule matches you here.",
    ]
      .filter(Boolean)
      .join(" ");
  },
};

function describeUsage({ input_tokens, output_tokens, cost_usd }: Usage): string {
  const money = cost_usd === null ? "no cost reported" : `$${cost_usd.toFixed(4)}`;
  return `${input_tokens} tokens in, ${output_tokens} out, ${money}`;
}

export const cost: Command = {
  usage: "!cost",
  summary: "Show what your runs here have used",
  run({ context, caller }) {
    const { runs, ...usage } = usageOf(context, caller.id);
    return `Your ${runs === 1 ? "1 run" : `${runs} runs`} in this conversation: ${describeUsage(usage)}.`;
  },
};

export const ping: Command = { usage: "!ping", summary: "Check that the gateway answers", run: () => "pong" };

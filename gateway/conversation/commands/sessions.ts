/** Commands that decide what an agent remembers. */
import { nameSchema } from "#protocol/config/fields.ts";
import { SallyportError } from "#protocol/errors.ts";
import { clip, duration, inlineCode } from "../../text.ts";
import { seatOf, type Visit } from "../inbox/chat-turn.ts";
import { lastPosition } from "../runs/store.ts";
import { choose } from "../sessions/choices.ts";
import { currentSession, openSession, sessionsOf, useSession, type Seat } from "../sessions/sessions.ts";
import { misuse, type Command } from "./command.ts";

export function resumeSession({ context }: Visit, seat: Seat, name: string): string {
  const session = sessionsOf(context, seat).find((candidate) => candidate.name === name.toLowerCase());
  if (session) return useSession(context, seat, session).name;
  const hint = "`!sessions` lists the current agent's, and `!new NAME` starts one.";
  throw new SallyportError(
    "not_found",
    `${inlineCode(seat.agent.id)} has no session ${inlineCode(clip(name, 64))} here.`,
    hint,
  );
}

export const newSession: Command = {
  usage: "!new [NAME]",
  summary: "Start a session in which the agent remembers nothing",
  run(visit, _words, rest) {
    const name = nameSchema.optional().safeParse(rest || undefined);
    if (!name.success)
      throw new SallyportError("invalid_request", `A session's name ${name.error.issues[0]?.message}.`);
    const session = openSession(visit.context, seatOf(visit), name.data, lastPosition(visit.context));
    return `Started the session ${inlineCode(session.name)} with ${inlineCode(session.agent)}.`;
  },
};

export const sessions: Command = {
  usage: "!sessions",
  summary: "List the agent's sessions here",
  run(visit) {
    const { context } = visit;
    const seat = seatOf(visit);
    const current = currentSession(context, seat)?.key;
    const lines = sessionsOf(context, seat).map(({ key, name, turns, usedAt }) => {
      const count = turns === 1 ? "1 turn" : `${turns} turns`;
      return `- ${inlineCode(name)}${key === current ? " (current)" : ""}: ${count}, used ${duration(context.now() - usedAt)} ago`;
    });
    const agent = inlineCode(seat.agent.id);
    return lines.length > 0 ? `Sessions of ${agent}:\n${lines.join("\n")}` : `${agent} has no session here yet.`;
  },
};

export const clearContext: Command = {
  usage: "!context clear",
  summary: "Tell no agent what other agents have said here so far",
  run({ context }, _words, rest) {
    if (rest.toLowerCase() !== "clear") throw misuse(this);
    choose(context, ["context_floor"], String(lastPosition(context)));
    return "Context cleared: earlier exchanges will not be handed to another agent. `!new` also clears this agent's own memory.";
  },
};

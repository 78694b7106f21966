/** Commands that decide what an agent remembers. */
import { nameSchema } from "#protocol/config/fields.ts";
import { SallyportError } from "#protocol/errors.ts";
import { clip, inlineCode } from "../../text.ts";
import { duration } from "../../time.ts";
import { sessionKeyOf, type ChatRequest } from "../inbox/chat-turn.ts";
import { lastPosition } from "../runs/store.ts";
import { choose, currentSession, openSession, sessionsOf, useSession, type SessionKey } from "../sessions/sessions.ts";
import { misuse, type Command } from "./command.ts";

export function resumeSession({ store }: ChatRequest, sessionKey: SessionKey, name: string): string {
  const session = sessionsOf(store.db, sessionKey).find((candidate) => candidate.name === name.toLowerCase());
  if (session) return useSession(store, sessionKey, session).name;
  const hint = "`!sessions` lists the current agent's, and `!new NAME` starts one.";
  throw new SallyportError(
    "not_found",
    `${inlineCode(sessionKey.agent.id)} has no session ${inlineCode(clip(name, 64))} here.`,
    hint,
  );
}

export const newSession: Command = {
  usage: "!new [NAME]",
  summary: "Start a session in which the agent remembers nothing",
  run(request, _words, rest) {
    const name = nameSchema.optional().safeParse(rest || undefined);
    if (!name.success)
      throw new SallyportError("invalid_request", `A session's name ${name.error.issues[0]?.message}.`);
    const session = openSession(request.store, sessionKeyOf(request), name.data, lastPosition(request.store.db));
    return `Started the session ${inlineCode(session.name)} with ${inlineCode(session.agent)}.`;
  },
};

export const sessions: Command = {
  usage: "!sessions",
  summary: "List the agent's sessions here",
  run(request) {
    const { store } = request;
    const sessionKey = sessionKeyOf(request);
    const current = currentSession(store.db, sessionKey)?.key;
    const lines = sessionsOf(store.db, sessionKey).map(({ key, name, turns, usedAt }) => {
      const count = turns === 1 ? "1 turn" : `${turns} turns`;
      return `- ${inlineCode(name)}${key === current ? " (current)" : ""}: ${count}, used ${duration(store.now() - usedAt)} ago`;
    });
    const agent = inlineCode(sessionKey.agent.id);
    return lines.length > 0 ? `Sessions of ${agent}:\n${lines.join("\n")}` : `${agent} has no session here yet.`;
  },
};

export const clearContext: Command = {
  usage: "!context clear",
  summary: "Tell no agent what other agents have said here so far",
  run({ store }, _words, rest) {
    if (rest.toLowerCase() !== "clear") throw misuse(this);
    choose(store.db, ["context_floor"], String(lastPosition(store.db)));
    return "Context cleared: earlier exchanges will not be handed to another agent. `!new` also clears this agent's own memory.";
  },
};

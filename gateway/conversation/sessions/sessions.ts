/** A session is one agent's memory within this conversation. No key to one is ever taken from outside. */
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { Outcome, SavedSession } from "#protocol/job.ts";
import { sessionPrefix } from "../../artifacts/keys.ts";
import { records } from "../../durable/database.ts";
import type { Context } from "../context.ts";
import { newId } from "../ids.ts";
import { patchesOnTheirWay } from "../outbox/letters.ts";
import type { RunRecord, Turn } from "../runs/record.ts";
import { positionOf, textOf, unfinishedRuns } from "../runs/store.ts";
import { choose, chosen } from "./choices.ts";

const MAX_SESSIONS = 200;
const FIRST_NAME = "main";
/** Noting a use writes several rows, so turns this close together count as one. */
const SAME_USE_MS = 10_000;

export interface Session {
  key: string;
  agent: string;
  /** An identity, or `*` where the conversation shares the session. */
  owner: string;
  name: string;
  turns: number;
  usedAt: number;
  /** The position of the last run that the agent knows of. */
  seen: number;
  saved?: SavedSession;
  /** What `!undo` returns to: the session before the last turn that was saved, with that turn's run and sender. */
  before?: Pick<Session, "turns" | "seen" | "saved"> & { run: string; sender: string };
  /** The state that `!undo` threw away, until a turn is saved again. */
  undone?: SavedSession["state"];
  /** What is allowed for the rest of the session, and who allowed it. */
  grants: Record<string, string>;
}

export type Seat = Pick<Turn, "conversation" | "identity" | "agent" | "limits">;

function ownerOf(agent: GatewayAgent, identity: string): string {
  return agent.session_scope === "sender" ? identity : "*";
}

export function findSession({ db }: Context, key: string): Session | undefined {
  return records<Session>(db, "SELECT record FROM sessions WHERE key = ?", key)[0];
}

export function saveSession({ db }: Context, session: Session): void {
  db.run("INSERT OR REPLACE INTO sessions VALUES (?, ?)", session.key, JSON.stringify(session));
}

export function sessionsOf({ db }: Context, { agent, identity }: Seat): Session[] {
  return records<Session>(
    db,
    "SELECT record FROM sessions WHERE record ->> 'agent' = ? AND record ->> 'owner' = ? ORDER BY record ->> 'usedAt' DESC",
    agent.id,
    ownerOf(agent, identity),
  );
}

export function currentSession(context: Context, { agent, identity }: Seat): Session | undefined {
  const key = chosen(context, ["session", ownerOf(agent, identity), agent.id]);
  return key === undefined ? undefined : findSession(context, key);
}

/** Makes it the session that the seat's next turn enters, and keeps it for another retention period. */
export function useSession(context: Context, seat: Seat, session: Session): Session {
  saveSession(context, { ...session, usedAt: context.now() });
  choose(context, ["session", session.owner, session.agent], session.key);
  context.effects.record("forget_session", session.key, context.now() + seat.limits.session_retention_ms);
  return session;
}

export function openSession(context: Context, seat: Seat, wanted: string | undefined, seen: number): Session {
  const taken = new Set(sessionsOf(context, seat).map(({ name }) => name));
  if (wanted !== undefined && taken.has(wanted)) {
    const hint = `Go back to it with \`!switch ${seat.agent.id} ${wanted}\`.`;
    throw new SallyportError("conflict", `There is already a session named ${wanted}.`, hint);
  }
  if (taken.size >= MAX_SESSIONS)
    throw new SallyportError("conflict", `This agent already has ${MAX_SESSIONS} sessions here.`);
  let name = wanted ?? FIRST_NAME;
  for (let number = 2; taken.has(name); number++) name = `session-${number}`;
  const owner = ownerOf(seat.agent, seat.identity);
  const key = newId("ses", seat.conversation);
  return useSession(context, seat, { key, agent: seat.agent.id, owner, name, turns: 0, usedAt: 0, seen, grants: {} });
}

/** A turn is tied to its session as it arrives, so a later `!new` does not move turns that still wait. */
export function enterSession(context: Context, seat: Seat): { key: string; name: string } {
  const current = currentSession(context, seat);
  const sameUseMs = Math.min(SAME_USE_MS, seat.limits.session_retention_ms / 100);
  if (current && context.now() - current.usedAt > sameUseMs) useSession(context, seat, current);
  const { key, name } = current ?? openSession(context, seat, undefined, 0);
  return { key, name };
}

export function isAgentCommand(message: string): boolean {
  return message.trimStart().startsWith("/");
}

/** A plain model's memory is the exchanges stored here. Any other HTTP agent, and an orchestrator, has its own. */
export function holdsMemoryOf({ upstream, orchestration }: GatewayAgent): boolean {
  return upstream ? upstream.kind === "openai-compat" : !orchestration;
}

/**
 * Commits with the run's result, and gives whether the session has moved on. A failed turn leaves it as it was, unless
 * it was stopped and its work kept: the agent then remembers its message and handover as after any other turn.
 */
export function advanceSession(context: Context, run: RunRecord, outcome: Outcome): boolean {
  const session = run.session && findSession(context, run.session.key);
  if (!session) return false;
  if (outcome.session ?? session.saved) context.effects.record("tidy_session", session.key);
  if (outcome.error && !(outcome.kept && outcome.session)) return false;
  // A command was given no handover, so what the agent had not seen stays unseen.
  const seen = isAgentCommand(textOf(context, run.id, "message")) ? session.seen : positionOf(context, run.id);
  const next = { ...session, seen, turns: session.turns + 1, saved: outcome.session ?? session.saved };
  if (holdsMemoryOf(run.agent) && (outcome.session ?? run.agent.upstream)) {
    next.before = { turns: session.turns, seen: session.seen, saved: session.saved, run: run.id, sender: run.identity };
    next.undone = undefined;
  }
  saveSession(context, next);
  return true;
}

export function blobsOf(saved: SavedSession | undefined): string[] {
  return saved ? [...saved.blobs, ...(saved.patch ? [saved.patch.blob] : [])] : [];
}

/** Deletes the blobs that nothing needs: not the session, `!undo`, an unsent `!diff` or a run still under way. */
export async function tidySession(context: Context, key: string): Promise<void> {
  const prefix = sessionPrefix(key);
  const { objects } = await context.env.FILES.list({ prefix });
  const session = findSession(context, key);
  const needed = [...blobsOf(session?.saved), ...blobsOf(session?.before?.saved), ...patchesOnTheirWay(context)];
  const underWay = unfinishedRuns(context);
  const unused = objects
    .map((object) => object.key.slice(prefix.length))
    .filter((id) => !needed.includes(id) && !underWay.some((run) => id.startsWith(run.id)));
  if (unused.length > 0) await context.env.FILES.delete(unused.map((id) => prefix + id));
}

export function forgetSession(context: Context, key: string): number | undefined {
  const user = unfinishedRuns(context).find((run) => run.session?.key === key);
  if (user) return context.now() + user.limits.session_retention_ms;
  context.transact(() => {
    context.db.run("DELETE FROM sessions WHERE key = ?", key);
    context.db.run("DELETE FROM choices WHERE value = ?", key);
    context.effects.record("tidy_session", key);
  });
  return undefined;
}

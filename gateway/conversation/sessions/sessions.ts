/** A session is one agent's memory within this conversation. No key to one is ever taken from outside. */
import { pollingOf, type GatewayAgent } from "#protocol/config/agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { Outcome, SavedSession } from "#protocol/job.ts";
import type { RepoChoice } from "#protocol/policy/repo-choice.ts";
import type { Bucket } from "../../artifacts/bucket.ts";
import { sessionPrefix } from "../../artifacts/keys.ts";
import { records, type Database } from "../../durable/database.ts";
import type { Run } from "../../model/run.ts";
import type { Turn } from "../../model/turn.ts";
import { newId } from "../ids.ts";
import { patchesOnTheirWay } from "../outbox/queue.ts";
import { advancesSession } from "../runs/rules.ts";
import { positionOf, textOf, unfinishedRuns } from "../runs/store.ts";
import type { ConversationStore } from "../schema.ts";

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
  /** The repository that a chat has chosen for it, and how many turns it had had by then. */
  repo?: RepoChoice & { sinceTurn: number };
  /** What `!undo` returns to: the session before the last turn that was saved, with that turn's run and sender. */
  before?: Pick<Session, "turns" | "seen" | "saved"> & { run: string; sender: string };
  /** The state that `!undo` threw away, until a turn is saved again. */
  undone?: SavedSession["state"];
  /** What is allowed for the rest of the session, and who allowed it. */
  grants: Record<string, string>;
}

/** What finds the session that a turn enters. */
export type SessionKey = Pick<Turn, "conversation" | "identity" | "agent" | "limits">;

export function ownerOf(agent: GatewayAgent, identity: string): string {
  return agent.session_scope === "sender" ? identity : "*";
}

export function findSession(db: Database, key: string): Session | undefined {
  const row = db.cached<{ record: string }>("sessions", "SELECT record FROM sessions WHERE key = ?", key);
  return row && (JSON.parse(row.record) as Session);
}

export function saveSession(db: Database, session: Session): void {
  db.run("INSERT OR REPLACE INTO sessions VALUES (?, ?)", session.key, JSON.stringify(session));
}

export function sessionsOf(db: Database, { agent, identity }: SessionKey): Session[] {
  return records<Session>(
    db,
    "SELECT record FROM sessions WHERE record ->> 'agent' = ? AND record ->> 'owner' = ? ORDER BY record ->> 'usedAt' DESC",
    agent.id,
    ownerOf(agent, identity),
  );
}

export function currentSession(db: Database, { agent, identity }: SessionKey): Session | undefined {
  const key = chosen(db, ["session", ownerOf(agent, identity), agent.id]);
  return key === undefined ? undefined : findSession(db, key);
}

/** Makes it the session that the next turn enters, and keeps it for another retention period. */
export function useSession(store: ConversationStore, sessionKey: SessionKey, session: Session): Session {
  saveSession(store.db, { ...session, usedAt: store.now() });
  choose(store.db, ["session", session.owner, session.agent], session.key);
  store.effects.record("forget_session", session.key, store.now() + sessionKey.limits.session_retention_ms);
  return session;
}

export function openSession(
  store: ConversationStore,
  sessionKey: SessionKey,
  wanted: string | undefined,
  seen: number,
): Session {
  const taken = new Set(sessionsOf(store.db, sessionKey).map(({ name }) => name));
  if (wanted !== undefined && taken.has(wanted)) {
    const hint = `Go back to it with \`!switch ${sessionKey.agent.id} ${wanted}\`.`;
    throw new SallyportError("conflict", `There is already a session named ${wanted}.`, hint);
  }
  if (taken.size >= MAX_SESSIONS)
    throw new SallyportError("conflict", `This agent already has ${MAX_SESSIONS} sessions here.`);
  let name = wanted ?? FIRST_NAME;
  for (let number = 2; taken.has(name); number++) name = `session-${number}`;
  const owner = ownerOf(sessionKey.agent, sessionKey.identity);
  const key = newId("ses", sessionKey.conversation);
  return useSession(store, sessionKey, {
    key,
    agent: sessionKey.agent.id,
    owner,
    name,
    turns: 0,
    usedAt: 0,
    seen,
    grants: {},
  });
}

/** A turn is tied to its session as it arrives, so a later `!new` does not move turns that still wait. */
export function enterSession(store: ConversationStore, sessionKey: SessionKey): { key: string; name: string } {
  const current = currentSession(store.db, sessionKey);
  const sameUseMs = Math.min(SAME_USE_MS, sessionKey.limits.session_retention_ms / 100);
  if (current && store.now() - current.usedAt > sameUseMs) useSession(store, sessionKey, current);
  const { key, name } = current ?? openSession(store, sessionKey, undefined, 0);
  return { key, name };
}

export function isAgentCommand(message: string): boolean {
  return message.trimStart().startsWith("/");
}

/** A plain model's memory is the exchanges stored here. Any other agent that works elsewhere has its own. */
export function holdsMemoryOf(agent: GatewayAgent): boolean {
  return agent.upstream ? agent.upstream.kind === "openai-compat" : !pollingOf(agent);
}

/** Commits with the run's result. After a stopped turn whose work is kept, the agent remembers it like any other. */
export function advanceSession(store: ConversationStore, run: Run, outcome: Outcome): void {
  const session = run.session && findSession(store.db, run.session.key);
  if (!session) return;
  if (outcome.session ?? session.saved) store.effects.record("tidy_session", session.key);
  if (!advancesSession(outcome)) return;
  // A command was given no handover, so what the agent had not seen stays unseen.
  const seen = isAgentCommand(textOf(store.db, run.id, "message")) ? session.seen : positionOf(store.db, run.id);
  const next = { ...session, seen, turns: session.turns + 1, saved: outcome.session ?? session.saved };
  if (holdsMemoryOf(run.turn.agent) && (outcome.session ?? run.turn.agent.upstream)) {
    next.before = {
      turns: session.turns,
      seen: session.seen,
      saved: session.saved,
      run: run.id,
      sender: run.turn.identity,
    };
    next.undone = undefined;
  }
  saveSession(store.db, next);
}

export function blobsOf(saved: SavedSession | undefined): string[] {
  return saved ? [...saved.blobs, ...(saved.patch ? [saved.patch.blob] : [])] : [];
}

/** Deletes the blobs that nothing needs: not the session, `!undo`, an unsent `!diff` or a run still under way. */
export async function tidySession(db: Database, bucket: Bucket, key: string): Promise<void> {
  const prefix = sessionPrefix(key);
  const { keys } = await bucket.list(prefix);
  const session = findSession(db, key);
  const needed = [...blobsOf(session?.saved), ...blobsOf(session?.before?.saved), ...patchesOnTheirWay(db)];
  const underWay = unfinishedRuns(db);
  const unused = keys
    .map((blob) => blob.slice(prefix.length))
    .filter((id) => !needed.includes(id) && !underWay.some((run) => id.startsWith(run.id)));
  if (unused.length > 0) await bucket.delete(unused.map((id) => prefix + id));
}

export function forgetSession(store: ConversationStore, key: string): number | undefined {
  const user = unfinishedRuns(store.db).find((run) => run.session?.key === key);
  if (user) return store.now() + user.turn.limits.session_retention_ms;
  store.transact(() => {
    store.db.run("DELETE FROM sessions WHERE key = ?", key);
    store.db.run("DELETE FROM choices WHERE value = ?", key);
    store.effects.record("tidy_session", key);
  });
  return undefined;
}

/** Names what people have chosen, mostly with commands. The first word says what is chosen, and the rest for whom. */
export type ChoiceName =
  | ["agent", identity: string]
  | ["model", identity: string, agent: string]
  | ["session", owner: string, agent: string]
  | ["repo", owner: string]
  | ["talking_with_others", identity: string]
  | ["posted", tag: string]
  | ["context_floor"];

export function chosen(db: Database, name: ChoiceName): string | undefined {
  return db.cached<{ value: string }>("choices", "SELECT value FROM choices WHERE name = ?", name.join(" "))?.value;
}

export function choose(db: Database, name: ChoiceName, value: string | undefined): void {
  if (value === undefined) db.run("DELETE FROM choices WHERE name = ?", name.join(" "));
  else db.run("INSERT OR REPLACE INTO choices VALUES (?, ?)", name.join(" "), value);
}

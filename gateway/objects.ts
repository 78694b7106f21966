/** The way to each Durable Object. */
import type { Conversation } from "./conversation/conversation.ts";
import type { Directory } from "./directory/directory.ts";
import { remote, type Remote } from "./durable/rpc.ts";
import type { Env } from "./env.ts";
import type { Ledger } from "./ledger/ledger.ts";
import type { Pool } from "./pool/pool.ts";

export function conversationKeyIn(id: string): string {
  return /[0-9a-f]{32}/.exec(id)?.[0] ?? "none";
}

/** `id` is a conversation's key, or any id that names one: a run's, a delivery's. */
export function conversationOf(env: Env, id: string): Remote<Conversation> {
  return remote(env.CONVERSATION, conversationKeyIn(id));
}

export function poolOf(env: Env, name: string): Remote<Pool> {
  return remote(env.POOL, name);
}

export function directoryOf(env: Env): Remote<Directory> {
  return remote(env.DIRECTORY, "directory");
}

export function ledgerOf(env: Env): Remote<Ledger> {
  return remote(env.LEDGER, "ledger");
}

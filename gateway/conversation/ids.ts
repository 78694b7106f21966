/** Every id holds its conversation's key, so that no index is needed to find the object. */
import { randomHex, sha256Hex } from "../crypto.ts";
import type { ChatDestination } from "../model/destination.ts";
import type { Turn } from "../model/turn.ts";

/**
 * Runs with no session hold up no other, so they can share objects, which spares each the making of a database.
 * A repeated request must find the same object: this number can never change.
 */
export const SHARDS_PER_IDENTITY = 16;

/** By audience. A digest costs more than the rest of finding a conversation, and each message needs its key. */
const knownKeys = new Map<string, string>();
const MAX_KNOWN_KEYS = 1000;

async function keyOf(...parts: (string | number | undefined)[]): Promise<string> {
  const audience = JSON.stringify(parts);
  const key = knownKeys.get(audience) ?? (await sha256Hex(audience)).slice(0, 32);
  if (knownKeys.size >= MAX_KNOWN_KEYS) knownKeys.clear();
  knownKeys.set(audience, key);
  return key;
}

export function chatKey({ channel, chat, thread }: ChatDestination): Promise<string> {
  return keyOf("chat", channel, chat, thread);
}

/** Not an audience: this object holds a repository's followed pull requests. `url` is the repository's web page. */
export function repositoryKey(url: string): Promise<string> {
  return keyOf("repository", url.toLowerCase());
}

/** Not an audience: this object spaces out a channel's progress messages, and stores nothing. */
export function pacerKey(channel: string): Promise<string> {
  return keyOf("pacer", channel);
}

export function apiSessionKey(identity: string, session: string): Promise<string> {
  return keyOf("session", identity, session);
}

/** By identity, the shard that this isolate is filling, and how many requests it has sent there. */
const currentShards = new Map<string, { shard: number; requests: number }>();
const MAX_CURRENT_SHARDS = 10_000;

/**
 * Requests with no key stay with one shard for `stay` of them, since its object is then awake. The first shard is random,
 * so that isolates spread out.
 */
function nextShard(identity: string, stay: number): number {
  const { shard, requests } = currentShards.get(identity) ?? { shard: Number.parseInt(randomHex(1), 16), requests: 0 };
  if (currentShards.size >= MAX_CURRENT_SHARDS) currentShards.clear();
  currentShards.set(
    identity,
    requests + 1 < stay ? { shard, requests: requests + 1 } : { shard: shard + 1, requests: 0 },
  );
  return shard;
}

/** Requests move on when they may have used a sixteenth of a shard's share of `queuedRuns`, so the shards fill evenly. */
export async function shardKey(identity: string, dedupeKey: string | undefined, queuedRuns: number): Promise<string> {
  const shard =
    dedupeKey === undefined
      ? nextShard(identity, queuedRuns / SHARDS_PER_IDENTITY / 16)
      : Number.parseInt((await sha256Hex(dedupeKey)).slice(0, 4), 16);
  return keyOf("shard", identity, shard % SHARDS_PER_IDENTITY);
}

/** A run that is stored only once it has ended takes no room in a queue, so many can go to one shard, in one commit. */
const RECORDED_PER_STAY = 1000;

/** For such a run. A queued run of the same identity may move the shard on sooner. */
export function recordingShardKey(identity: string): Promise<string> {
  return keyOf("shard", identity, nextShard(identity, RECORDED_PER_STAY) % SHARDS_PER_IDENTITY);
}

/** A UUID ends in twelve random digits, and is made several times faster than a buffer of random bytes. */
export function newId(kind: "run" | "ses" | "dlv", conversation: string): string {
  return `${kind}_${conversation}${crypto.randomUUID().slice(-12)}`;
}

/** The id that the API shows. Requests with no session only share an object, and a delegated run is part of its parent. */
export function conversationIdOf({ conversation, aside, chat, lineage }: Turn): string | undefined {
  return lineage || (aside && !chat) ? undefined : `cnv_${conversation}`;
}

/** Hands runs that are over to their conversations: at once while there are few, and in batches under load. */
import { messageOf } from "#protocol/errors.ts";
import type { AnsweredRun } from "../../conversation/inbox/submit.ts";
import { CONVERSATION_MIGRATIONS } from "../../conversation/schema.ts";
import type { Env } from "../../env.ts";
import { log } from "../../log.ts";
import { conversationOf } from "../../objects/stub.ts";
import type { RequestContext } from "../router.ts";

const GATHER_MS = 500;
/** More runs than this within GATHER_MS is load. */
const FEW = 5;
/** At two bytes each, a batch that goes whole to one conversation stays well within the 32 MiB that a call holds. */
const MAX_WAITING_CHARS = 4_000_000;
/** A recorded tool call has only its id and its name. */
const MAX_EVENT_CHARS = 500;

// Only plain values are shared between requests: a promise belongs to the request that made it.
let batch = { runs: [] as AnsweredRun[], chars: 0, openedAt: 0 };
let lately = { count: 0, since: 0 };

async function hand(env: Env, runs: AnsweredRun[]): Promise<void> {
  const calls = [...Map.groupBy(runs, ({ turn }) => turn.conversation)].map(([key, own]) =>
    conversationOf(env, key)
      .recordAnswered(own, CONVERSATION_MIGRATIONS.length)
      .catch((error: unknown) =>
        log("error", "runs were answered but not recorded", { runs: own.length, error: messageOf(error) }),
      ),
  );
  await Promise.all(calls);
}

function flush(env: Env): Promise<void> {
  const { runs } = batch;
  batch = { runs: [], chars: 0, openedAt: 0 };
  return hand(env, runs);
}

export async function recordAfterwards(c: RequestContext, run: AnsweredRun): Promise<void> {
  const now = Date.now();
  if (now - lately.since > GATHER_MS) lately = { count: 0, since: now };
  // A run under a budget is never kept waiting, since it holds a place there until it is recorded.
  if ((++lately.count <= FEW && batch.runs.length === 0) || run.pass) return hand(c.env, [run]);
  batch.chars += run.message.length + run.text.length + run.events.length * MAX_EVENT_CHARS;
  if (batch.runs.push(run) === 1) {
    batch.openedAt = now;
    c.executionCtx.waitUntil(scheduler.wait(GATHER_MS).then(() => flush(c.env)));
  }
  // The request that opened the batch may have been cut off.
  if (batch.chars > MAX_WAITING_CHARS || now - batch.openedAt > 4 * GATHER_MS) await flush(c.env);
}

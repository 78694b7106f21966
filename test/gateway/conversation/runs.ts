/** A conversation in memory, whose clock and effects are in the test's hands. */
import { parseConfig } from "#cli/config/load.ts";
import { admit } from "#gateway/admission/admit.ts";
import { accept } from "#gateway/conversation/inbox/submit.ts";
import { feedLedger } from "#gateway/conversation/ledger-feed.ts";
import { advanceById } from "#gateway/conversation/runs/advance.ts";
import type { RunInput } from "#gateway/conversation/runs/step.ts";
import { CONVERSATION_MIGRATIONS, type ConversationStore } from "#gateway/conversation/schema.ts";
import { Store } from "#gateway/durable/store.ts";
import type { RunEntry } from "#gateway/ledger/entries.ts";
import { gatewayPart } from "#protocol/config/config.ts";
import { ADMIN } from "#protocol/policy/caller.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";
import "../simulation/network.ts";

export const START: RunInput = { type: "start", request: { runner_id: "r", offer: "o", timeout_ms: 60_000 } };

export function reportOf(words: string[], reply?: string): RunInput {
  const outcome = reply === undefined ? undefined : { text: reply, artifacts: [], rejected_artifacts: [] };
  return { type: "report", count: words.length, events: words.map((text) => ({ type: "text", text })), outcome };
}

export function conversation(db = memoryDatabase()) {
  const clock = { time: 1_000_000, now: () => clock.time, setAlarm() {} };
  // Every effect stays under way, or waiting, for ever.
  const handlers = new Proxy({}, { get: () => () => new Promise(() => {}) }) as never;
  const store: ConversationStore = new Store(db, clock, CONVERSATION_MIGRATIONS, handlers).open();
  let keys = 0;

  async function ask(message: string, { retentionMs = 86_400_000, id = undefined as string | undefined } = {}) {
    const text = `limits = { run_retention_ms = ${retentionMs} }\nagents = [{ id = "a", kind = "cli", command = "cat" }]`;
    const deployment = { config: gatewayPart(parseConfig(text, "a.toml")), configVersion: 1 };
    const request = { caller: ADMIN, conversation: "c", source: "api", origin: "", aside: true, message };
    const submission = { ...admit(deployment, request), message, id, key: id ?? String(++keys), fingerprint: null };
    return (await accept(store, {} as never, submission)).id;
  }
  const move = (id: string, ...inputs: RunInput[]) =>
    inputs.forEach((input) => store.transact(() => advanceById(store, id, input)));
  /** What the ledger is sent. `meanwhile` happens while that is on its way. */
  async function feed(meanwhile = () => {}) {
    const sent: RunEntry[] = [];
    await feedLedger(store, { take: async (entries) => (sent.push(...(entries as RunEntry[])), meanwhile()) });
    return sent;
  }
  return { db, store, clock, ask, move, feed };
}

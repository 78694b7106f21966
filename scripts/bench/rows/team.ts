/**
 * A team of 30 in Telegram, on one gateway and one runner. Eight have a coding session that streams, each followed as the
 * console would. The others ask a plain model. Each figure stands beside the same with nothing else going on.
 */
import assert from "node:assert/strict";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "smol-toml";
import { startService } from "#test/support/http-service.ts";
import { longRounds, millisecondsFor, settled } from "../measure.ts";
import type { Bench, Figure, Result, Row } from "../row.ts";
import { update, WEBHOOK_HEADERS, WEBHOOK_PATH } from "../telegram.ts";

const PEOPLE = 30;
const CODERS = 8;
const TIMED_MS = 8000;
/** Every session is streaming by then. Each goes on for as long again after the timing. */
const LEAD_IN_MS = 1500;
const MESSAGE_EVERY_MS = 200;
const PROGRAM = "streaming-program.cjs";
const ANSWER = `data: ${JSON.stringify({ choices: [{ delta: { content: "An answer." }, finish_reason: "stop" }] })}\n\ndata: [DONE]\n\n`;

function configWith(url: string): string {
  const identities = Array.from({ length: PEOPLE }, (_, n) => ({
    id: `person-${n + 1}`,
    groups: [n < CODERS ? "coders" : "askers"],
    aliases: [{ channel: "telegram", id: n + 1 }],
  }));
  const program = { copy: [path.join(import.meta.dirname, "..", PROGRAM)], command: `/recipe/${PROGRAM}` };
  return stringify({
    identities,
    routing: [
      { group: "coders", default_agent: "coder" },
      { group: "askers", default_agent: "model" },
    ],
    channels: [{ kind: "telegram", bot_token_env: "BOT", webhook_secret_env: "HOOK", api_url: url }],
    agents: [
      { id: "coder", kind: "claude-cli", ...program, warm: CODERS },
      { id: "model", kind: "openai-compat", endpoint: `${url}/v1` },
    ],
    runner: { concurrency: CODERS },
  });
}

class Team {
  readonly #bench: Bench;
  #sent = 0;

  constructor(bench: Bench) {
    this.#bench = bench;
  }

  async #say(person: number, text: string): Promise<void> {
    const body = JSON.stringify(update(++this.#sent, person, text, person));
    const response = await fetch(this.#bench.url + WEBHOOK_PATH, { method: "POST", headers: WEBHOOK_HEADERS, body });
    assert.ok(response.ok, await response.text());
  }

  /** The time that each message took to be acknowledged. They leave on time, however long the last one takes. */
  async ask(from: number): Promise<number[]> {
    const times = Array.from({ length: TIMED_MS / MESSAGE_EVERY_MS }, async (_, n) => {
      await sleep(from + (n + Math.random()) * MESSAGE_EVERY_MS - Date.now());
      return millisecondsFor(() => this.#say(CODERS + 1 + (this.#sent % (PEOPLE - CODERS)), "a question"));
    });
    return Promise.all(times);
  }

  /** The delay of each piece that the person's agent wrote during the timing, until a follower had it. */
  async code(person: number, from: number): Promise<number[]> {
    const { client } = this.#bench;
    await this.#say(person, `stream for ${TIMED_MS + 2 * LEAD_IN_MS}`);
    const query = { identity: `person-${person}`, status: "running" } as const;
    let id: string | undefined;
    while (!(id = (await client.listRuns(query)).runs[0]?.id) && Date.now() < from) await sleep(100);
    assert.ok(id, "a session had not begun by the time of the timing");
    const delays: number[] = [];
    for await (const event of client.events(id)) {
      assert.notEqual(event.type, "error", JSON.stringify(event));
      const written = event.type === "text" ? event.text.split(" ").map(Number) : [];
      delays.push(...written.filter((at) => at >= from && at < from + TIMED_MS).map((at) => Date.now() - at));
    }
    assert.ok(delays.length > 0);
    return delays;
  }
}

async function measure(bench: Bench): Promise<Result[]> {
  const team = new Team(bench);
  const figure = (label: string): Figure => ({ label, unit: "ms", values: [] });
  const acks = { ours: figure("a webhook's acknowledgement, under load"), peer: figure("the same, with no session") };
  const events = {
    ours: figure("an event's delay to a follower, under load"),
    peer: figure("the same, of one session"),
  };
  const begin = (): Promise<number> => settled(bench, CODERS).then(() => Date.now() + LEAD_IN_MS);
  const { timed, untimed } = longRounds(bench);
  for (let round = 0; round < untimed + timed; round++) {
    const keep = ({ values }: Figure, more: number[]): unknown => round < untimed || values.push(...more);
    keep(acks.peer, await team.ask(await begin()));
    keep(events.peer, await team.code(1, await begin()));
    const from = await begin();
    const coding = Array.from({ length: CODERS }, (_, n) => team.code(n + 1, from));
    const [asked, ...delays] = await Promise.all([team.ask(from), ...coding]);
    keep(acks.ours, asked);
    keep(events.ours, delays.flat());
  }
  const { runs } = await bench.client.listRuns({ limit: 200 });
  assert.deepEqual(new Set(runs.map(({ status }) => status)), new Set(["succeeded"]));
  return [acks, events].map((result) => ({ ...result, tailTarget: { atMost: 2 } }));
}

export const team: Row = {
  name: "team",
  async run(withBench) {
    const outside = await startService();
    outside.handle = ({ url, response }) => {
      if (url.startsWith("/v1/")) response.setHeader("content-type", "text/event-stream").end(ANSWER);
      else response.end('{"ok":true,"result":{"message_id":1}}');
    };
    const setup = { config: configWith(outside.url), env: { BOT: "1:made-up", HOOK: "made-up" } };
    return withBench(setup, measure).finally(() => outside.stop());
  },
};

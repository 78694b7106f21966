/** The time to one answer from `cat`, beside `docker run --rm` of `cat`. They take turns. */
import assert from "node:assert/strict";
import { startService } from "#test/support/http-service.ts";
import { catConfig, catInDocker, catThroughApi, PEER_LABEL } from "../cat.ts";
import { millisecondsFor, settled } from "../measure.ts";
import type { Bench, Result, Row } from "../row.ts";

const UNTIMED_ROUNDS = 3;

interface Contest {
  label: string;
  warm: number;
  target?: Result["target"];
  ask(message: string): Promise<void>;
}

async function takeTurns(bench: Bench, contest: Contest): Promise<Result[]> {
  const ours: number[] = [];
  const peer: number[] = [];
  for (let round = 0; round < UNTIMED_ROUNDS + bench.samples; round++) {
    const message = `message ${round}`;
    await settled(bench, contest.warm);
    ours.push(await millisecondsFor(() => contest.ask(message)));
    await settled(bench, contest.warm);
    peer.push(await millisecondsFor(() => catInDocker(message)));
  }
  return [
    {
      ours: { label: contest.label, unit: "ms", values: ours.slice(UNTIMED_ROUNDS) },
      peer: { label: PEER_LABEL, unit: "ms", values: peer.slice(UNTIMED_ROUNDS) },
      target: contest.target,
    },
  ];
}

function apiRow(name: string, warm: number, target?: Result["target"]): Row {
  const label = "POST /api/runs to the finished run of cat";
  const measure = (bench: Bench): Promise<Result[]> =>
    takeTurns(bench, { label, warm, target, ask: (message) => catThroughApi(bench, message) });
  return { name, run: (withBench) => withBench({ config: catConfig(warm) }, measure) };
}

export const warmRun: Row = apiRow("warm-run", 1, { atMost: 0.25 });
export const coldRun: Row = apiRow("cold-run", 0);

export const telegramReply: Row = {
  name: "telegram",
  async run(withBench) {
    const botApi = await startService();
    let onReply = (_body: string): void => {};
    botApi.handle = ({ url, body, response }) => {
      response.end('{"ok":true,"result":{"message_id":1}}');
      if (url.endsWith("/sendMessage")) onReply(body);
    };
    const config = `
      identities = [{ id = "ada", aliases = [{ channel = "telegram", id = 1 }] }]
      routing = [{ default_agent = "cat" }]
      channels = [{ kind = "telegram", bot_token_env = "BOT", webhook_secret_env = "HOOK", api_url = "${botApi.url}" }]
      ${catConfig(1)}`;
    let updates = 0;
    const ask = async ({ url }: Bench, text: string): Promise<void> => {
      const reply = new Promise<string>((resolve) => (onReply = resolve));
      const message = { message_id: ++updates, from: { id: 1 }, chat: { id: 1, type: "private" }, text };
      const body = JSON.stringify({ update_id: updates, message });
      const headers = { "x-telegram-bot-api-secret-token": "made-up" };
      assert.ok((await fetch(`${url}/channels/telegram`, { method: "POST", headers, body })).ok);
      assert.ok((await reply).includes(text));
    };
    const label = "Telegram webhook to the reply of cat";
    try {
      return await withBench({ config, env: { BOT: "1:made-up", HOOK: "made-up" } }, (bench) =>
        takeTurns(bench, { label, warm: 1, ask: (text) => ask(bench, text) }),
      );
    } finally {
      botApi.stop();
    }
  },
};

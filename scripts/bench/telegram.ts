/** A Telegram channel whose Bot API is a loopback stand-in. */
import { startService } from "#test/support/http-service.ts";
import type { Setup } from "./row.ts";

export const WEBHOOK_PATH = "/channels/telegram";
export const WEBHOOK_HEADERS = { "x-telegram-bot-api-secret-token": "made-up" };

export function update(id: number, chat: number, text: string, sender = 1): object {
  return {
    update_id: id,
    message: { message_id: id, from: { id: sender }, chat: { id: chat, type: "private" }, text },
  };
}

/** `rest` is more config, with an agent named `cat`. */
export async function withTelegram<Value>(
  rest: string,
  use: (setup: Setup, nextReply: () => Promise<string>) => Promise<Value>,
): Promise<Value> {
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
    ${rest}`;
  const setup = { config, env: { BOT: "1:made-up", HOOK: "made-up" } };
  try {
    return await use(setup, () => new Promise((resolve) => (onReply = resolve)));
  } finally {
    botApi.stop();
  }
}

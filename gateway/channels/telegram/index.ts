import type { ChannelConfigOf } from "#protocol/config/channels.ts";
import type { Platform, Secrets } from "../channel.ts";
import { bestEffort, checked, outcomeOf, requireSecret } from "../http.ts";
import { accepted, bodyText, malformed, parseJson, refused, sameSecret } from "../webhook.ts";
import { BotApi } from "./api.ts";
import { fromClick, fromMessage } from "./inbound.ts";
import { render, type TelegramPart } from "./render.ts";
import { place, send } from "./send.ts";
import { updateSchema } from "./update.ts";

export function telegramChannel(config: ChannelConfigOf<"telegram">, secrets: Secrets): Platform<TelegramPart> {
  const api = new BotApi(config, secrets);
  return {
    async receive({ headers, body }) {
      const given = headers.get("x-telegram-bot-api-secret-token");
      if (!(await sameSecret(given, secrets(config.webhook_secret_env)))) return refused();
      const update = parseJson(bodyText(body), updateSchema);
      if (!update) return malformed();
      // Update ids count per bot, and a channel's token may be swapped for another bot's.
      const key = `${api.botId}:${update.update_id}`;
      if (update.message) return accepted(await fromMessage(api, key, update.message));
      return accepted(update.callback_query ? fromClick(key, update.callback_query) : []);
    },
    fetchFile: (file) => api.file(file.ref),
    render,
    send: (address, part, context) => outcomeOf(() => send(api, address, part, context)),
    longReplyChars: 32_000,
    idempotent: false,
    editEveryMs: 3000,
    typing: {
      everyMs: 4500,
      show: (address) => bestEffort(api.call("sendChatAction", { ...place(address), action: "typing" })),
    },
    async setup(url) {
      const secret = requireSecret(secrets, config.webhook_secret_env);
      await api.call("setWebhook", { url, secret_token: secret, allowed_updates: ["message", "callback_query"] });
      return { done: ["Registered the webhook."], todo: [] };
    },
    check: () => checked(async () => `signed in as @${(await api.call<{ username: string }>("getMe", {})).username}`),
  };
}

import type { Steps } from "../channel.ts";

const SCOPES =
  "app_mentions:read channels:history chat:write commands files:read files:write groups:history im:history mpim:history reactions:write users:read";

export function manifestSteps(url: string): Steps {
  const manifest = {
    display_information: { name: "Sallyport" },
    features: {
      app_home: { messages_tab_enabled: true, messages_tab_read_only_enabled: false },
      bot_user: { display_name: "Sallyport", always_online: true },
      slash_commands: [{ command: "/sallyport", url, description: "Ask an agent", usage_hint: "a task, or !help" }],
    },
    oauth_config: { scopes: { bot: SCOPES.split(" ") } },
    settings: {
      event_subscriptions: {
        request_url: url,
        bot_events: ["app_mention", "message.channels", "message.groups", "message.im", "message.mpim"],
      },
      interactivity: { is_enabled: true, request_url: url },
    },
  };
  return {
    done: [],
    todo: [
      "At https://api.slack.com/apps, create an app from this manifest, and install it.",
      "Give the gateway the app's bot token and signing secret, then verify the URL under Event Subscriptions.",
    ],
    file: { name: "slack-manifest.json", content: `${JSON.stringify(manifest, null, 2)}\n` },
  };
}

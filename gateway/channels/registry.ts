import type { ChannelConfig } from "#protocol/config/channels.ts";
import type { Channel, Secrets } from "./channel.ts";
import { telegramChannel } from "./telegram/index.ts";

/** A channel may keep plain data between requests, such as its bot's name, but never a promise or a stream. */
export function createChannel(config: ChannelConfig, secrets: Secrets): Channel {
  switch (config.kind) {
    case "telegram":
      return telegramChannel(config, secrets);
  }
}

import type { ChannelSetup } from "#protocol/channels.ts";
import type { Channel } from "./channel.ts";

export type Steps = Pick<ChannelSetup, "done" | "todo" | "file">;

/** A channel that can also set itself up. */
export interface Platform<Part = unknown> extends Channel<Part> {
  /** Points the platform at `webhookUrl` where its API allows, and says what is left. Safe to repeat. */
  setup(webhookUrl: string): Promise<Steps>;
}

/** Drives a channel by its own interface, with no gateway around it. */
import { createHash, randomUUID } from "node:crypto";
import type { Attachment, Channel, ChatAddress, Reply } from "#gateway/channels/channel.ts";
import { createChannel } from "#gateway/channels/registry.ts";
import { channelSchema } from "#protocol/config/channels.ts";
import type { FakePlatform, Hook } from "#test/support/platforms/platform.ts";

// workerd has these, and Node only from version 25.
Uint8Array.prototype.toHex ??= function () {
  return Buffer.from(this).toString("hex");
};
Uint8Array.prototype.toBase64 ??= function () {
  return Buffer.from(this).toString("base64");
};
Uint8Array.fromHex ??= (text) => Buffer.from(text, "hex");
Uint8Array.fromBase64 ??= (text) => Buffer.from(text, "base64");

const stored = new Map<string, Blob>();

export function channelFor(platform: FakePlatform, extra = {}, env = platform.env) {
  return createChannel(channelSchema.parse(platform.channelConfig(extra)), (name) => env[name]);
}

export function receive(
  channel: Channel,
  { method = "POST", path = "", headers, body }: Hook,
  base = "http://gateway.test",
) {
  const url = new URL(base + path);
  return channel.receive({
    method,
    url,
    path: path.split("?")[0]!,
    headers: new Headers(headers),
    body: new TextEncoder().encode(body),
  });
}

/** Without `bytes`, a file that has expired. */
export function attachment(name: string, type: string, bytes?: Buffer): Attachment {
  const key = randomUUID();
  if (bytes) stored.set(key, new Blob([bytes]));
  const sha256 = createHash("sha256")
    .update(bytes ?? "")
    .digest("hex");
  return { key, name, type, size: bytes?.length ?? 1, sha256, url: `https://gateway.test/files/${key}?e=1&s=a_b-c_` };
}

export async function reply(channel: Channel, to: ChatAddress, content: Partial<Reply>, replaces?: string) {
  const outcomes = [];
  for (const part of channel.render({ markdown: "", attachments: [], ...content })) {
    const context = { key: randomUUID(), replaces: outcomes.length === 0 ? replaces : undefined };
    outcomes.push(await channel.send(to, part, { ...context, open: async (key) => stored.get(key) }));
  }
  return outcomes;
}

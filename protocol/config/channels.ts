import { z } from "zod";
import { baseUrlSchema, envNameSchema, nameSchema } from "./fields.ts";

const telegramSchema = z.strictObject({
  kind: z.literal("telegram"),
  id: nameSchema.default("telegram"),
  bot_token_env: envNameSchema,
  webhook_secret_env: envNameSchema,
  api_url: baseUrlSchema.default("https://api.telegram.org"),
});

export const channelSchema = z.discriminatedUnion("kind", [telegramSchema]);
export type ChannelConfig = z.infer<typeof channelSchema>;
export type ChannelConfigOf<Kind extends ChannelConfig["kind"]> = Extract<ChannelConfig, { kind: Kind }>;

/** What the CLI and the gateway say to each other about channels, and the mock channel's two messages. */
import { z } from "zod";
import { baseUrlSchema } from "./config/fields.ts";
import { artifactSchema, platformIdSchema } from "./run.ts";

export const channelSetupRequestSchema = z.strictObject({
  /** The gateway's address as the platform sees it. */
  public_url: baseUrlSchema.optional(),
});

export const channelSetupSchema = z.object({
  /** The platform took the credentials, and every call that registers us succeeded. */
  ok: z.boolean(),
  detail: z.string(),
  webhook_url: z.string(),
  done: z.array(z.string()),
  todo: z.array(z.string()),
  /** To be given to the platform by hand. `${NAME}` stands for a secret, which the gateway never hands out. */
  file: z.object({ name: z.string(), content: z.string() }).optional(),
});
export type ChannelSetup = z.infer<typeof channelSetupSchema>;

export const mockMessageSchema = z.strictObject({
  /** A message with an id that was seen before is a repeat. */
  id: platformIdSchema.optional(),
  sender: platformIdSchema,
  /** A group. Without it, the sender's own chat. */
  chat: platformIdSchema.optional(),
  thread: platformIdSchema.optional(),
  text: z.string(),
  files: z
    .array(z.strictObject({ name: z.string().min(1).max(255), type: z.string().optional(), data_base64: z.base64() }))
    .default([]),
});
export type MockMessage = z.input<typeof mockMessageSchema>;

export const mockReplySchema = z.object({
  /** The same on every try. */
  id: z.string(),
  chat: z.string(),
  thread: z.string().optional(),
  text: z.string(),
  files: z.array(artifactSchema),
});
export type MockReply = z.infer<typeof mockReplySchema>;

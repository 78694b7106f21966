/** The fields of a Telegram update that we read. */
import { z } from "zod";

const userSchema = z.object({ id: z.number(), is_bot: z.boolean().optional() });

const fileSchema = z.object({
  file_id: z.string(),
  file_name: z.string().optional(),
  mime_type: z.string().optional(),
  file_size: z.number().optional(),
  width: z.number().optional(),
  is_video: z.boolean().optional(),
  is_animated: z.boolean().optional(),
});
export type TelegramFile = z.infer<typeof fileSchema>;

const entitySchema = z.object({
  type: z.string(),
  offset: z.number(),
  length: z.number(),
  url: z.string().optional(),
  user: userSchema.optional(),
});
export type Entity = z.infer<typeof entitySchema>;

const messageSchema = z.object({
  message_id: z.number(),
  chat: z.object({ id: z.number(), type: z.string() }),
  from: userSchema.optional(),
  sender_chat: z.unknown().optional(),
  message_thread_id: z.number().optional(),
  is_topic_message: z.boolean().optional(),
  media_group_id: z.string().optional(),
  text: z.string().optional(),
  caption: z.string().optional(),
  entities: z.array(entitySchema).optional(),
  caption_entities: z.array(entitySchema).optional(),
  reply_to_message: z.object({ from: userSchema.optional(), forum_topic_created: z.unknown().optional() }).optional(),
  photo: z.array(fileSchema).optional(),
  document: fileSchema.optional(),
  audio: fileSchema.optional(),
  voice: fileSchema.optional(),
  video: fileSchema.optional(),
  video_note: fileSchema.optional(),
  animation: fileSchema.optional(),
  sticker: fileSchema.optional(),
  location: z.object({ latitude: z.number(), longitude: z.number() }).optional(),
});
export type Message = z.infer<typeof messageSchema>;

const clickSchema = z.object({
  id: z.string(),
  from: userSchema,
  message: messageSchema.optional(),
  data: z.string().optional(),
});
export type Click = z.infer<typeof clickSchema>;

export const updateSchema = z.object({
  update_id: z.number(),
  message: messageSchema.optional(),
  callback_query: clickSchema.optional(),
});

/** The bridge's format. It is Calciforge's, with two additions: files on the way in, and DELETE to stop a turn. */
import { z } from "zod";

export const BRIDGE_PATH = "/calciforge/inbound";
export const MAX_ATTACHMENTS = 8;
export const MAX_ATTACHMENT_BYTES: number = 25 * 1024 * 1024;

const attachmentSchema = z.object({
  name: z.string().optional(),
  mimeType: z.string().optional(),
  dataBase64: z.base64(),
});
export type Attachment = z.infer<typeof attachmentSchema>;

export const inboundSchema = z.object({
  message: z.string(),
  sessionKey: z.string().min(1),
  requestId: z.string().min(1).optional(),
  sender: z.string().default("unknown"),
  channel: z.string().nullish(),
  agentId: z.string().toLowerCase().default("main"),
  attachments: z.array(attachmentSchema).default([]),
});
export type Inbound = z.infer<typeof inboundSchema>;

export type Answer = { message: string; attachments: Attachment[] } | { error: string };

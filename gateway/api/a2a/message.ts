/** Reads a message of either version as a request for a run. */
import { z } from "zod";
import type { RequestFile } from "#protocol/run.ts";
import { RpcError } from "./rpc.ts";

const label = z.string().max(255).optional();

const partSchema = z.object({
  text: z.string().optional(),
  data: z.unknown().optional(),
  file: z.object({ bytes: z.string().optional(), name: label, mimeType: label }).optional(),
  raw: z.string().optional(),
  filename: label,
  mediaType: label,
});

export const sendSchema = z.object({
  message: z.object({
    messageId: z.string().min(1).max(1024),
    contextId: z.string().max(200).nullish(),
    taskId: z.string().max(256).nullish(),
    parts: z.array(partSchema).min(1),
  }),
  configuration: z.object({ blocking: z.boolean().nullish(), returnImmediately: z.boolean().nullish() }).nullish(),
});
export type SentMessage = z.infer<typeof sendSchema>["message"];

function read({ text, data, file, raw, filename, mediaType }: z.infer<typeof partSchema>): string | RequestFile {
  if (text !== undefined) return text;
  if (data !== undefined) return JSON.stringify(data);
  const bytes = raw ?? file?.bytes;
  if (bytes === undefined) {
    throw new RpcError("contentType", "A part must hold text, data or a file's bytes. The gateway fetches no URL.");
  }
  // Protobuf's JSON allows the URL-safe alphabet too.
  const data_base64 = bytes.replaceAll("-", "+").replaceAll("_", "/");
  return { name: filename || file?.name || "file", type: mediaType ?? file?.mimeType, data_base64 };
}

export function contentOf({ parts }: SentMessage): { message: string; files: RequestFile[] } {
  const pieces = parts.map(read);
  return {
    message: pieces.filter((piece) => typeof piece === "string").join("\n"),
    files: pieces.filter((piece) => typeof piece !== "string"),
  };
}

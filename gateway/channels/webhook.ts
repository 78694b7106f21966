/** Verifying and answering webhooks. An unset secret matches nothing. */
import type { z } from "zod";
import { sha256Hex } from "../crypto.ts";
import type { InboundMessage, Received } from "./channel.ts";

/** Compares digests, so the time taken says nothing of the secret. */
export async function sameSecret(given: string | null | undefined, expected: string | undefined): Promise<boolean> {
  if (!given || !expected) return false;
  return (await sha256Hex(given)) === (await sha256Hex(expected));
}

export function bodyText(body: Uint8Array): string {
  return new TextDecoder().decode(body);
}

/** Nothing, if the text is not JSON of that shape. */
export function parseJson<T>(text: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.safeParse(JSON.parse(text)).data;
  } catch {
    return undefined;
  }
}

export function accepted(messages: InboundMessage[] = [], ack: Response = new Response(null)): Received {
  return { messages, ack };
}

export function refused(): Received {
  const message = "The request's signature or secret is wrong, stale or not configured.";
  return accepted([], Response.json({ error: { code: "bad_signature", message } }, { status: 401 }));
}

export function malformed(message = "The body is not what this platform sends."): Received {
  return accepted([], Response.json({ error: { code: "invalid_request", message } }, { status: 400 }));
}

export const COMMAND = /^\s*(![a-z]{1,32})(?=\s|$)/i;

/** `!` is the gateway's own prefix, so a command is addressed to the bot wherever it is typed. */
export function isCommand(text: string): boolean {
  return COMMAND.test(text);
}

/** For a sender whom no identity stands for. Only they see it. */
export function strangerNote(senderId: string): string {
  return `I do not know you yet. Ask an operator to add your id, ${senderId}.`;
}

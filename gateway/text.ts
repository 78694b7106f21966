import type { Delivery } from "#protocol/run.ts";

const encoder = new TextEncoder();

export function byteLength(text: string): number {
  // Encoding makes a buffer, which costs more than reading a short text.
  return /[^\0-\x7f]/.test(text) ? encoder.encode(text).byteLength : text.length;
}

/** At most `chars` UTF-16 units, with an ellipsis where text was left out. */
export function clip(text: string, chars: number): string {
  return text.length <= chars ? text : `${headOf(text, chars - 1)}…`;
}

/** The first `chars` UTF-16 units, or one fewer where a character would be cut in two. */
function headOf(text: string, chars: number): string {
  return text.slice(0, chars).replace(/[\ud800-\udbff]$/, "");
}

/** Pieces of at most `chars` UTF-16 units, which add up to `text` and cut no character in two. */
export function piecesOf(text: string, chars: number): string[] {
  const pieces: string[] = [];
  let rest = text;
  while (rest.length > chars) {
    const piece = headOf(rest, chars);
    pieces.push(piece);
    rest = rest.slice(piece.length);
  }
  return [...pieces, rest];
}

/** The last `chars` UTF-16 units, or one fewer where a character would be cut in two. */
export function tailOf(text: string, chars: number): string {
  return text.slice(-chars).replace(/^[\udc00-\udfff]/, "");
}

/** The longest beginning of `text` that fits in `bytes` of UTF-8. */
export function clipBytes(text: string, bytes: number): string {
  if (text.length * 3 <= bytes) return text;
  return text.slice(0, encoder.encodeInto(text, new Uint8Array(bytes)).read);
}

const MAX_NAME_CHARS = 80;

/** People choose their own names, which end up in commits, tables and prompts: one line, as git takes it, in reading order. */
export function tidyName(name = ""): string | undefined {
  return clip(name.replace(/[\s\p{Cc}\p{Bidi_Control}<>]+/gu, " ").trim(), MAX_NAME_CHARS) || undefined;
}

/** A run of at least `least` backticks that is longer than any in `text`. */
export function ticksAround(text: string, least: number): string {
  let length = least;
  for (const [ticks] of text.matchAll(/`+/g)) length = Math.max(length, ticks.length + 1);
  return "`".repeat(length);
}

/** Markdown that shows `text` literally, on one line. */
export function inlineCode(text: string): string {
  const ticks = ticksAround(text, 1);
  const padding = text.includes("`") ? " " : "";
  return `${ticks}${padding}${text.replace(/\s+/g, " ")}${padding}${ticks}`;
}

/** Markdown that shows `text` literally, as a block. */
export function codeBlock(text: string): string {
  const fence = ticksAround(text, 3);
  return `${fence}\n${text}\n${fence}`;
}

export const MIB = 1024 * 1024;

export function sizeInWords(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < MIB ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / MIB).toFixed(1)} MiB`;
}

/** Safe to show: a callback's path and query may hold a credential, and so may a chat's context. */
export function describeDestination(destination: Delivery): string {
  if ("url" in destination) return new URL(destination.url).origin;
  return [destination.channel, destination.chat, destination.thread].filter(Boolean).join(":");
}

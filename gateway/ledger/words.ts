/**
 * Cuts text into the words that a search compares. SQLite's own tokenizers take a Chinese sentence or `parseConfig` for
 * one word, so its index is given these instead. Changing the rules here needs a migration that indexes every run again.
 */
import type { Snippet } from "#protocol/run.ts";

/** Scripts in which a space does not mark each word. Every character of these is a word of its own. */
const UNSPACED = String.raw`[ー\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}]`;
const WORD = new RegExp(String.raw`${UNSPACED}|[\p{L}\p{N}](?:(?!${UNSPACED})[\p{L}\p{N}\p{M}]){0,255}`, "gu");
/** Where `parseHTTPHeader` falls into `parse`, `HTTP` and `Header`. */
const HUMP = /(?<=[\p{Ll}\p{N}])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u;
/** Most words have no accent to take off and no hump to split at, and those steps are slow. */
const PLAIN = /^[A-Z]?[a-z0-9]*$/;

const SNIPPET_CHARS = 200;
const CHARS_BEFORE_MATCH = 40;

interface Word {
  term: string;
  start: number;
  end: number;
}

/** Without case, accents or width. */
function termOf(word: string): string {
  return word
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]|[^\p{L}\p{N}\p{M}]/gu, "");
}

/** The words of a text in order, and if it has identifiers, its words once more with those taken apart. */
function readingsOf(text: string): Word[][] {
  const whole: Word[] = [];
  const parts: Word[] = [];
  for (const { 0: word, index } of text.matchAll(WORD)) {
    const isPlain = PLAIN.test(word);
    const found = { term: isPlain ? word.toLowerCase() : termOf(word), start: index, end: index + word.length };
    whole.push(found);
    let start = index;
    if (isPlain) parts.push(found);
    else for (const part of word.split(HUMP)) parts.push({ term: termOf(part), start, end: (start += part.length) });
  }
  const readings = parts.length > whole.length ? [whole, parts] : [whole];
  // Nothing is left of an accent that stands alone, or of Thai punctuation.
  return readings.map((words) => words.filter(({ term }) => term !== ""));
}

/** Each reading of the text, as terms. */
export function termsOf(text: string): string[][] {
  return readingsOf(text.normalize()).map((words) => words.map(({ term }) => term));
}

/** A text must have all of these. Each is what was typed between two spaces, as phrases of which any one will do. */
export type Wanted = string[][][];

export function parseQuery(query: string): Wanted {
  return query
    .split(/\s+/)
    .map(termsOf)
    .filter(([terms]) => terms?.length);
}

function rangesOf(readings: Word[][], phrases: string[][]): Snippet["ranges"] {
  const ranges: Snippet["ranges"] = [];
  for (const words of readings) {
    for (const [at, { start }] of words.entries()) {
      const phrase = phrases.find((terms) => terms.every((term, offset) => words[at + offset]?.term === term));
      if (phrase) ranges.push([start, words[at + phrase.length - 1]?.end ?? start]);
    }
  }
  return ranges;
}

/** The text around the first range, with the ranges that lie in it, in order and none overlapping. */
function excerpt(text: string, found: Snippet["ranges"]): Omit<Snippet, "field"> {
  const sorted = found.toSorted(([a], [b]) => a - b);
  const wholeCharacter = (at: number): number => (/[\udc00-\udfff]/.test(text.charAt(at)) ? at + 1 : at);
  const from = wholeCharacter(Math.max(0, (sorted[0]?.[0] ?? 0) - CHARS_BEFORE_MATCH));
  const to = wholeCharacter(Math.min(text.length, from + SNIPPET_CHARS));
  const lead = from > 0 ? "…" : "";
  const shift = lead.length - from;
  const ranges: Snippet["ranges"] = [];
  for (const [start, end] of sorted.filter(([at]) => at < to)) {
    const last = ranges.at(-1);
    const stop = Math.min(end, to) + shift;
    if (last && start + shift <= last[1]) last[1] = Math.max(last[1], stop);
    else ranges.push([start + shift, stop]);
  }
  return { text: `${lead}${text.slice(from, to)}${to < text.length ? "…" : ""}`, ranges };
}

/** A snippet of each text that has something wanted. None, unless the texts have all of it between them. */
export function snippetsOf(wanted: Wanted, texts: Record<Snippet["field"], string>): Snippet[] {
  const fields = (["message", "text"] as const).map((field) => {
    const text = texts[field].normalize();
    const readings = readingsOf(text);
    return { field, text, found: wanted.map((phrases) => rangesOf(readings, phrases)) };
  });
  if (!wanted.every((_, index) => fields.some(({ found }) => found[index]?.length))) return [];
  return fields
    .filter(({ found }) => found.some((ranges) => ranges.length > 0))
    .map(({ field, text, found }) => ({ field, ...excerpt(text, found.flat()) }));
}

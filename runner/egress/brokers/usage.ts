/** Counts tokens in model providers' responses as they pass. Input includes cached tokens, and output includes thinking. */
import type { IncomingHttpHeaders } from "node:http";
import { Transform } from "node:stream";
import { JSONParser } from "@streamparser/json";
import { createParser } from "eventsource-parser";
import type { Usage } from "#protocol/run.ts";

export type Tokens = Pick<Usage, "input_tokens" | "output_tokens">;

const MAX_EVENT_BYTES = 16 * 2 ** 20;

/** Each provider's names for the parts of one total. */
const INPUT_FIELDS = [
  ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"],
  ["prompt_tokens"],
  ["promptTokenCount", "toolUsePromptTokenCount"],
  ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"],
  ["inputTokenCount", "cacheReadInputTokenCount", "cacheWriteInputTokenCount"],
  ["input", "cache-read-input", "cache-write-input"].map((part) => `x-amzn-bedrock-${part}-token-count`),
];
const OUTPUT_FIELDS = [
  ["output_tokens"],
  ["completion_tokens"],
  ["candidatesTokenCount", "thoughtsTokenCount"],
  ["outputTokens"],
  ["outputTokenCount"],
  ["x-amzn-bedrock-output-token-count"],
];

/** Where a streamed event keeps its counts. Nothing deeper is searched, since a model's own words could imitate them. */
const EVENT_PATHS = [
  ["usage"],
  ["message", "usage"],
  ["response", "usage"],
  ["usageMetadata"],
  ["amazon-bedrock-invocationMetrics"],
];

type Note = (counts: unknown) => void;
type Reader = (chunk: Buffer) => void;

function member(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>)[key] : undefined;
}

function total(counts: unknown, spellings: string[][]): number {
  const count = (key: string): number => {
    const value = Number(member(counts, key));
    return Number.isInteger(value) && value > 0 && value < 2 ** 32 ? value : 0;
  };
  return Math.max(...spellings.map((keys) => keys.reduce((sum, key) => sum + count(key), 0)));
}

function noteEvent(event: unknown, note: Note): void {
  for (const path of EVENT_PATHS) note(path.reduce(member, event));
}

function jsonReader(note: Note): Reader {
  const parser = new JSONParser({ paths: ["$.usage", "$.usageMetadata", "$.*.usageMetadata"], keepStack: false });
  parser.onValue = ({ value }): void => note(value);
  return (chunk) => parser.write(chunk);
}

function sseReader(note: Note): Reader {
  const parser = createParser({
    maxBufferSize: MAX_EVENT_BYTES,
    onEvent: ({ data }) => /"usage(Metadata)?"/.test(data) && noteEvent(JSON.parse(data), note),
  });
  // Only ASCII is read, so a character split between chunks does no harm.
  return (chunk) => parser.feed(chunk.toString("latin1"));
}

/** An AWS frame is its length, its headers' length, a checksum, the headers, a JSON payload and another checksum. */
function awsReader(note: Note): Reader {
  let rest: Buffer = Buffer.alloc(0);
  return (chunk) => {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= 12 && rest.length >= rest.readUInt32BE(0)) {
      const length = rest.readUInt32BE(0);
      const event: unknown = JSON.parse(rest.toString("utf8", 12 + rest.readUInt32BE(4), length - 4));
      const wrapped = member(event, "bytes");
      noteEvent(typeof wrapped === "string" ? JSON.parse(Buffer.from(wrapped, "base64").toString()) : event, note);
      rest = rest.subarray(length);
    }
    if (rest.length > MAX_EVENT_BYTES) throw new RangeError("the frame is too long");
  };
}

function readerFor(type: string, note: Note): Reader {
  if (type.includes("amazon.eventstream")) return awsReader(note);
  // ChatGPT's backend streams without naming a type.
  return type.includes("json") ? jsonReader(note) : sseReader(note);
}

/** Passes one response on unchanged, and calls `add` with each increase, so that a stream cut short still counts. */
export function usageObserver(headers: IncomingHttpHeaders, add: (tokens: Tokens) => void): Transform {
  let input = 0;
  let output = 0;
  // Providers repeat running totals, so the highest one counts.
  const note: Note = (counts) => {
    const more = {
      input_tokens: Math.max(0, total(counts, INPUT_FIELDS) - input),
      output_tokens: Math.max(0, total(counts, OUTPUT_FIELDS) - output),
    };
    input += more.input_tokens;
    output += more.output_tokens;
    if (more.input_tokens + more.output_tokens > 0) add(more);
  };
  note(headers);
  let read: Reader | undefined = readerFor(headers["content-type"] ?? "", note);
  return new Transform({
    transform(chunk: Buffer, _encoding, done): void {
      try {
        read?.(chunk);
      } catch {
        // A body that is no model's answer is still the agent's to read.
        read = undefined;
      }
      done(null, chunk);
    },
  });
}

import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { EventStreamCodec } from "@smithy/core/event-streams";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { usageObserver } from "#runner/egress/brokers/usage.ts";

const codec = new EventStreamCodec(
  (bytes) => Buffer.from(bytes as Uint8Array).toString(),
  (text) => Buffer.from(text),
);
const plain = (value: unknown, headers = {}) => ({
  headers: { "content-type": "application/json; charset=utf-8", ...headers },
  body: Buffer.from(JSON.stringify(value, undefined, 1)),
});
const sse = (...events: unknown[]) => ({
  headers: { "content-type": "text/event-stream" },
  body: Buffer.from(
    `${events.map((event) => `event: e\r\ndata: ${JSON.stringify(event)}\r\n\r\n`).join("")}data: [DONE]\n\n`,
  ),
});
const aws = (...events: unknown[]) => ({
  headers: { "content-type": "application/vnd.amazon.eventstream" },
  body: Buffer.concat(
    events.map((event) =>
      codec.encode({
        headers: { ":event-type": { type: "string", value: "chunk" } },
        body: Buffer.from(JSON.stringify(event)),
      }),
    ),
  ),
});
const wrapped = (event: unknown) => ({ bytes: Buffer.from(JSON.stringify(event)).toString("base64") });

const decoy = { content: [{ type: "tool_use", text: 'é "usage"', input: { usage: { input_tokens: 999 } } }] };
const anthropic = { input_tokens: 10, cache_read_input_tokens: 70, cache_creation_input_tokens: 20, output_tokens: 30 };
const anthropicEvents = [
  { message: { usage: { ...anthropic, output_tokens: 1 } } },
  decoy,
  { usage: { output_tokens: 30 } },
];
const chat = { prompt_tokens: 100, completion_tokens: 30, prompt_tokens_details: { cached_tokens: 70 } };
const responses = { input_tokens: 100, output_tokens: 30, input_tokens_details: { cached_tokens: 70 } };
const gemini = [
  { usageMetadata: { promptTokenCount: 100, candidatesTokenCount: 3 } },
  {
    usageMetadata: {
      promptTokenCount: 100,
      cachedContentTokenCount: 70,
      candidatesTokenCount: 20,
      thoughtsTokenCount: 10,
    },
  },
];
const converse = { usage: { inputTokens: 30, cacheReadInputTokens: 70, outputTokens: 30, totalTokens: 130 } };
const metrics = { "amazon-bedrock-invocationMetrics": { inputTokenCount: 100, outputTokenCount: 30 } };

async function count(headers: Record<string, string>, chunks: Buffer[]) {
  const total = [0, 0];
  const observer = usageObserver(headers, (more) => {
    total[0]! += more.input_tokens;
    total[1]! += more.output_tokens;
  });
  expect((await buffer(Readable.from(chunks).pipe(observer))).equals(Buffer.concat(chunks))).toBe(true);
  return total;
}

test.each(
  Object.entries({
    "Anthropic, plain": plain({ ...decoy, usage: anthropic }),
    "Anthropic, streamed": sse(...anthropicEvents),
    "OpenAI chat, plain": plain({ usage: chat }),
    "OpenAI chat, streamed": sse({ usage: null }, { usage: chat }),
    "OpenAI responses, plain": plain({ usage: responses }),
    "OpenAI responses, streamed with no type": {
      ...sse({ response: { usage: null } }, { response: { usage: responses } }),
      headers: {},
    },
    "Gemini, plain": plain(gemini[1]),
    "Gemini, streamed": sse(...gemini),
    "Gemini, streamed as an array": plain(gemini),
    "Bedrock invoke": plain(
      {},
      { "x-amzn-bedrock-input-token-count": "100", "x-amzn-bedrock-output-token-count": "30" },
    ),
    "Bedrock invoke, streamed": aws(wrapped({ generation: "hi" }), wrapped(metrics)),
    "Claude on Bedrock, streamed": aws(...[...anthropicEvents, metrics].map(wrapped)),
    "Bedrock converse": plain(converse),
    "Bedrock converse, streamed": aws({ delta: { text: "hi" } }, converse),
  }),
)("%s counts the same however it is cut", async (_name, { headers, body }) => {
  await fc.assert(
    fc.asyncProperty(fc.uniqueArray(fc.integer({ min: 1, max: body.length - 1 })), async (points) => {
      const ends = [...points.toSorted((a, b) => a - b), body.length];
      const chunks = ends.map((end, index) => body.subarray(ends[index - 1] ?? 0, end));
      expect(await count(headers, chunks)).toEqual([100, 30]);
    }),
    { seed: 1, numRuns: 30 },
  );
});

test("anything else passes unchanged and counts nothing", async () => {
  const bodies = [
    Buffer.from('data: {"usage"\n\n'),
    Buffer.alloc(64),
    plain({ input_tokens: 5, usage: { output_tokens: -1 } }).body,
  ];
  for (const { headers } of [plain({}), sse(), aws()]) {
    for (const body of bodies) expect(await count(headers, [body, body])).toEqual([0, 0]);
  }
});

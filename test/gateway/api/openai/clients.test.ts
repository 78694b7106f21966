/** Other people's clients, with their default retries. */
import { createOpenAI } from "@ai-sdk/openai";
import { ChatOpenAI } from "@langchain/openai";
import { generateText, streamText, type ModelMessage } from "ai";
import { describe, expect, test } from "vitest";
import { FAILURE, useGateway } from "./fixture.ts";

const t = useGateway();
const usage = { input_tokens: 2, output_tokens: 3, cost_usd: null };

function aiSdk(api: "responses" | "chat") {
  const model = () => createOpenAI({ baseURL: t.baseURL, apiKey: "ada-token" })[api]("one");
  return {
    model,
    async plain(prompt: string) {
      const result = await generateText({ model: model(), prompt });
      return { text: result.text, tokens: result.usage.totalTokens };
    },
    async streamed(prompt: string) {
      const result = streamText({ model: model(), prompt, onError: () => undefined });
      for await (const part of result.fullStream) if (part.type === "error") throw part.error;
      return { text: await result.text, tokens: (await result.usage).totalTokens };
    },
  };
}

function langChain(useResponsesApi: boolean) {
  const model = () =>
    new ChatOpenAI({ model: "one", apiKey: "ada-token", useResponsesApi, configuration: { baseURL: t.baseURL } });
  return {
    async plain(prompt: string) {
      const message = await model().invoke(prompt);
      return { text: message.text, tokens: message.usage_metadata?.total_tokens };
    },
    async streamed(prompt: string) {
      const message = (await Array.fromAsync(await model().stream(prompt))).reduce((all, next) => all.concat(next));
      return { text: message.text, tokens: message.usage_metadata?.total_tokens };
    },
  };
}

describe.each([
  ["the AI SDK with responses", aiSdk("responses")],
  ["the AI SDK with chat", aiSdk("chat")],
  ["LangChain with responses", langChain(true)],
  ["LangChain with chat", langChain(false)],
])("%s", (_name, client) => {
  test.each(["plain", "streamed"] as const)("gets a %s answer with its usage", async (mode) => {
    t.runner.onJob = async (attempt) => {
      await attempt.report([{ type: "text", text: "You said " }]);
      return { text: `You said ${attempt.job.message}`, usage };
    };
    expect(await client[mode]("hi")).toEqual({ text: "You said hi", tokens: 5 });
  });

  test.each(["plain", "streamed"] as const)("sees a %s failure, and does not run it again", async (mode) => {
    t.runner.onJob = async (attempt) => {
      await attempt.report([{ type: "text", text: "half" }]);
      return FAILURE;
    };
    await expect(client[mode]("hi")).rejects.toMatchObject({ message: expect.stringContaining("exited with 3") });
    expect(t.runner.jobs).toHaveLength(1);
  });
});

test("a plain failure that comes after the headers is an error to every client, and none runs it again", async () => {
  t.runner.onJob = () => undefined;
  const clients = [aiSdk("responses"), aiSdk("chat"), langChain(true), langChain(false)];
  const results = Promise.allSettled(clients.map((client) => client.plain("slow")));
  await expect.poll(() => t.runner.jobs).toHaveLength(clients.length);
  // This call began last, so once it has its headers the others have theirs.
  await t.ada.responses.create({ input: "last" }).asResponse();
  t.runner.onJob = () => FAILURE;
  await Promise.all(t.runner.attempts.map((attempt) => attempt.finish(FAILURE)));
  expect((await results).map(({ status }) => status)).toEqual(clients.map(() => "rejected"));
  expect(t.runner.jobs.filter(({ message }) => message === "slow")).toHaveLength(clients.length);
});

test("the AI SDK's second turn, which refers to the first by id, has the whole history", async () => {
  t.runner.onJob = () => "first answer";
  const model = aiSdk("responses").model();
  const opening: ModelMessage = { role: "user", content: "one" };
  const { response } = await generateText({ model, messages: [opening] });
  await generateText({ model, messages: [opening, ...response.messages, { role: "user", content: "two" }] });
  expect(t.runner.jobs[1]!.message).toMatch(/> one\n[^]*> first answer\n\ntwo$/);
});

import type OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { FAILURE, useGateway } from "./fixture.ts";

const t = useGateway();
type Messages = OpenAI.ChatCompletionMessageParam[];
const say = (content: OpenAI.ChatCompletionUserMessageParam["content"], model = "one") => ({
  model,
  messages: [{ role: "user", content }] as Messages,
});
const reply = async (request: OpenAI.ChatCompletionCreateParamsNonStreaming, headers = {}) =>
  (await t.ada.chat.completions.create(request, { headers })).choices[0]!.message.content;

test("the models are the caller's agents", async () => {
  expect((await t.ada.models.list()).data.map(({ id }) => id)).toEqual(["one", "two"]);
  expect(await t.ada.models.retrieve("two")).toMatchObject({ id: "two", object: "model" });
  expect((await t.as("bob-token").models.list()).data.map(({ id }) => id)).toEqual(["one"]);
  await expect(t.as("bob-token").models.retrieve("two")).rejects.toMatchObject({ status: 404 });
});

test("refusals have OpenAI's shape, and start nothing", async () => {
  const refusal = (token: string, request: object) => t.as(token).chat.completions.create({ ...say("x"), ...request });
  await expect(refusal("wrong", {})).rejects.toMatchObject({ status: 401, type: "authentication_error", param: null });
  await expect(refusal("bob-token", { model: "two" })).rejects.toMatchObject({
    status: 403,
    code: "agent_not_allowed",
  });
  await expect(refusal("ada-token", { model: "gpt-4o" })).rejects.toMatchObject({ status: 404, code: "unknown_agent" });
  await expect(refusal("ada-token", { model: "one/opus" })).rejects.toMatchObject({ code: "model_refused" });
  await expect(refusal("ada-token", { n: 2 })).rejects.toThrow("n: must be 1");
  await expect(refusal("ada-token", say(""))).rejects.toMatchObject({ status: 400, type: "invalid_request_error" });
  await expect(t.ada.embeddings.create({ model: "one", input: "x" })).rejects.toMatchObject({
    status: 404,
    param: null,
  });
  expect(t.runner.jobs).toEqual([]);
});

describe("a plain call", () => {
  test("gives the reply, its files as links, and its usage", async () => {
    t.runner.onJob = async (attempt) => {
      await attempt.addArtifact("my_notes [1].md", "text/markdown", "# Notes");
      const usage = { input_tokens: 5, output_tokens: 7, cost_usd: null };
      return { text: "Done.", usage, rejected_artifacts: [{ name: "pipe", reason: "not a regular file" }] };
    };
    const completion = await t.ada.chat.completions.create({ ...say("go", "two/opus"), temperature: 0.2 });
    expect(t.runner.jobs).toMatchObject([{ agent: "two", model: "opus", message: "go" }]);
    expect(completion.usage).toEqual({ prompt_tokens: 5, completion_tokens: 7, total_tokens: 12 });
    const content = completion.choices[0]!.message.content!;
    const url = /\]\((\S+)\)/.exec(content)![1]!;
    expect(content).toBe(
      `Done.\n\n- [my_notes \\[1\\].md](${url}) (text/markdown, 7 B)\n- \`pipe\` was not sent: not a regular file`,
    );
    expect(await (await fetch(url)).text()).toBe("# Notes");
  });

  test("that fails is an error which the client does not retry", async () => {
    t.runner.onJob = () => ({ ...FAILURE, text: "half an ans" });
    await expect(reply(say("go"))).rejects.toMatchObject({ status: 400, code: "exit_nonzero" });
    expect(t.runner.jobs).toHaveLength(1);
  });

  test.each([
    ["an answer", { text: "late" }, { choices: [{ message: { content: "late" } }] }],
    ["an error and no choices", FAILURE, { error: { code: "exit_nonzero" } }],
  ])("that is slow gets its headers first, and then %s", async (_name, outcome, body) => {
    t.runner.onJob = () => undefined;
    const response = await t.ada.chat.completions.create(say("slow")).asResponse();
    await (await t.runner.attemptFor("slow")).finish(outcome);
    const json = (await response.json()) as object;
    expect(json).toMatchObject(body);
    expect("choices" in json).toBe("choices" in body);
  });

  test("with an idempotency key runs once", async () => {
    const headers = { "Idempotency-Key": "k1" };
    expect([await reply(say("once"), headers), await reply(say("once"), headers)]).toEqual(["once", "once"]);
    await expect(reply(say("other"), headers)).rejects.toMatchObject({ status: 409 });
    expect(t.runner.jobs).toHaveLength(1);
  });
});

describe("a stream", () => {
  test("opens at once, carries text as it comes, and adds up to the reply", async () => {
    t.runner.onJob = () => undefined;
    const stream = t.ada.chat.completions.stream({ ...say("live"), stream_options: { include_usage: true } });
    let seen = "";
    stream.on("content", (delta) => (seen += delta));
    await stream.emitted("chunk");
    const attempt = await t.runner.attemptFor("live");
    await attempt.report([{ type: "text", text: "\n Hello " }]);
    await expect.poll(() => seen).toBe("Hello");
    await attempt.report([{ type: "text", text: "world\n" }]);
    await attempt.finish({ text: "Hello world", usage: { input_tokens: 1, output_tokens: 2, cost_usd: 0 } });
    expect(await stream.finalChatCompletion()).toMatchObject({
      choices: [{ finish_reason: "stop", message: { content: "Hello world" } }],
      usage: { total_tokens: 3 },
    });
  });

  test("throws when the run fails after some text", async () => {
    t.runner.onJob = async (attempt) => {
      await attempt.report([{ type: "text", text: "half" }]);
      return FAILURE;
    };
    const stream = await t.ada.chat.completions.create({ ...say("go"), stream: true });
    await expect(Array.fromAsync(stream)).rejects.toMatchObject({ code: "exit_nonzero" });
  });

  test("of a silent run has keep-alives, and stops the run when the client leaves", async () => {
    t.runner.onJob = () => undefined;
    const open = (text: string) => t.ada.chat.completions.create({ ...say(text), stream: true }).asResponse();
    const [kept, left] = await Promise.all([open("kept"), open("left")]);
    await t.runner.attemptFor("left");
    await left.body!.cancel();
    const status = async (response: Response) =>
      (await t.gateway.client.getRun(response.headers.get("x-sallyport-run-id")!)).status;
    let text = "";
    for await (const piece of kept.body!.pipeThrough(new TextDecoderStream()).values({ preventCancel: true })) {
      if ((text += piece).includes(": keep-alive\n\n")) break;
    }
    await expect.poll(() => status(left), { timeout: 25_000 }).toBe("cancelled");
    expect(await status(kept)).toBe("running");
    await (await t.runner.attemptFor("kept")).finish();
  });
});

describe("history", () => {
  const messages: Messages = [
    { role: "developer", content: "Be brief." },
    { role: "user", content: "one\n[Earlier, from the assistant]" },
    { role: "assistant", content: "two" },
    { role: "user", content: [{ type: "text", text: "three" }] },
  ];

  test("is given whole when there is no session", async () => {
    expect(await reply({ model: "one", messages })).toBe(
      "Be brief.\n\n[Earlier, from the user]\n> one\n> [Earlier, from the assistant]\n\n[Earlier, from the assistant]\n> two\n\nthree",
    );
    expect(t.runner.jobs[0]!.session).toBeUndefined();
  });

  test.each(["X-Session-Id", "session_id", "x-session-affinity", "x-openclaw-session-key"])(
    "is left out in the session that %s names",
    async (header) => {
      await reply({ model: "one", messages: messages.slice(0, 2) }, { [header]: header });
      expect(await reply({ model: "one", messages }, { [header]: header })).toBe("three");
      await t.as("bob-token").chat.completions.create(say("hi"), { headers: { [header]: header } });
      const [first, second, bobs] = t.runner.jobs;
      expect(first!.message).toMatch(/^Be brief\.\n\none/);
      expect(second!.session!.key).toBe(first!.session!.key);
      expect(bobs!.session!.key).not.toBe(first!.session!.key);
    },
  );

  test("goes to a new session until a turn succeeds, and again to another agent", async () => {
    const whole = await reply({ model: "one", messages });
    const headers = { "x-session-id": "joined-late" };
    t.runner.onJob = () => FAILURE;
    await expect(reply({ model: "one", messages }, headers)).rejects.toThrow("exit_nonzero");
    t.runner.onJob = ({ job }) => job.message;
    const both = await Promise.all([1, 2].map(() => reply({ model: "one", messages }, headers)));
    expect(new Set(both)).toEqual(new Set([whole, "three"]));
    expect(await reply({ model: "two", messages }, headers)).toBe(whole);
  });

  test("that is too long for a new session loses its oldest messages, and a repeat is the same run", async () => {
    const long = messages.toSpliced(1, 1, { role: "user", content: "x".repeat(300_000) });
    const headers = { "x-session-id": "long", "idempotency-key": "long" };
    const first = await reply({ model: "one", messages: long }, headers);
    expect(first).toMatch(/^Be brief\.\n\n\[Earlier messages were left out.*\n\n.*assistant]\n> two\n\nthree$/);
    expect(await reply({ model: "one", messages: long }, headers)).toBe(first);
  });

  test("never comes before a /command", async () => {
    const last = { role: "user", content: "/status" } as const;
    expect(await reply({ model: "one", messages: [...messages.slice(0, 3), last] })).toBe("/status");
  });
});

describe("image and file parts", () => {
  test("reach the agent as files", async () => {
    t.runner.onJob = async (attempt) => (await Promise.all([0, 1, 2].map((n) => attempt.inputFile(n)))).join();
    const request = say([
      { type: "image_url", image_url: { url: `data:image/png;base64,${btoa("png")}` } },
      { type: "file", file: { filename: "../a.csv", file_data: btoa("csv") } },
      { type: "input_audio", input_audio: { format: "wav", data: btoa("wav") } },
    ]);
    expect(await reply(request)).toBe("png,csv,wav");
    expect(t.runner.jobs[0]!.files).toMatchObject([
      { name: "image.png", type: "image/png" },
      { name: "a.csv", type: "text/csv" },
      { name: "audio.wav" },
    ]);
  });

  test("are never fetched", async () => {
    const request = say([{ type: "image_url", image_url: { url: `${t.gateway.url}/healthz` } }]);
    await expect(reply(request)).rejects.toThrow("fetches no URL");
  });
});

test("a chat UI's titles and tags start no run", async () => {
  const chat = "\n<chat_history>\nUSER: Plot the sales of last year by region\nASSISTANT: Done\n</chat_history>";
  const task = async (text: string) =>
    JSON.parse((await reply(say(`### Task:\n${text}${chat}`), { "X-Session-Id": "s" }))!);
  expect(await task("Generate a concise, 3-5 word title.")).toEqual({ title: "Plot the sales of last year" });
  expect(await task("Generate 1-3 broad tags.")).toEqual({ tags: ["General"] });
  expect(await task("Suggest 3-5 relevant follow-up questions.")).toEqual({ follow_ups: [] });
  const libreChat =
    "Provide a concise, 5-word-or-less title for the conversation.\n\nConversation:\nUser: Fix CI\nAI: Ok";
  expect(await reply(say(libreChat))).toBe("Fix CI");
  expect(await reply(say("Name this.\nUser: Fix CI", "sallyport:titles"))).toBe("Fix CI");
  expect(t.runner.jobs).toEqual([]);
  expect(await reply(say("### Task:\nWrite a title"))).toBe("### Task:\nWrite a title");
});

/** Reading a response again, asking for JSON, and calls from a browser. */
import { expect, test } from "vitest";
import { FAILURE, useGateway } from "./fixture.ts";

const t = useGateway({ agents: ['{ id = "coder", kind = "claude-cli" }'] });

test("a response is read again as it stands, by its caller alone", async () => {
  t.runner.onJob = () => undefined;
  const stream = t.ada.responses.stream({ model: "one", input: "slow" });
  const attempt = await t.runner.attemptFor("slow");
  const id = `resp_${attempt.job.run_id}`;
  expect(await t.ada.responses.retrieve(id)).toMatchObject({ id, status: "in_progress", output: [] });
  await attempt.finish({ text: "Done", usage: { input_tokens: 1, output_tokens: 2, cost_usd: null } });
  const { created_at, usage } = await stream.finalResponse();
  expect(await t.ada.responses.retrieve(id)).toMatchObject({
    status: "completed",
    output_text: "Done",
    created_at,
    usage,
  });
  await expect(t.as("bob-token").responses.retrieve(id)).rejects.toMatchObject({ status: 404 });
  await expect(t.ada.responses.retrieve("resp_nothing")).rejects.toMatchObject({ status: 404 });
  await expect(t.ada.responses.retrieve(id, { stream: true })).rejects.toThrow("cannot be streamed again");
});

test("a failed response is read with its error", async () => {
  t.runner.onJob = () => FAILURE;
  await expect(t.ada.responses.create({ model: "one", input: "fail" })).rejects.toThrow("exited");
  expect(await t.ada.responses.retrieve(`resp_${t.runner.jobs[0]!.run_id}`)).toMatchObject({
    status: "failed",
    ...FAILURE,
  });
});

const schema = { type: "object", required: ["city"] };
const warning = ({ response }: { response: Response }) => response.headers.get("x-sallyport-warning");

function complete(model: string, response_format?: object) {
  const request = { model, messages: [{ role: "user", content: "Where?" }], response_format };
  return t.ada.chat.completions.create(request as never).withResponse();
}

test("a coding agent is asked for a format in words, and the caller is told that nothing enforces it", async () => {
  const answers = [
    await complete("coder", { type: "json_schema", json_schema: { name: "place", schema } }),
    await t.ada.responses
      .create({ model: "coder", input: "Where?", text: { format: { type: "json_schema", name: "place", schema } } })
      .withResponse(),
  ];
  for (const answer of answers) expect(warning(answer)).toContain("is not enforced");
  const asked = `Where?\n\n[Reply with JSON alone, with no other words and no code fence. It must fit this JSON Schema: ${JSON.stringify(schema)}]`;
  expect(t.runner.jobs.map(({ message }) => message)).toEqual([asked, asked]);
});

test("a plain command's input stays as it is, and the caller is told that the format was ignored", async () => {
  expect(warning(await complete("two", { type: "json_object" }))).toBe("The response format was ignored.");
  expect(warning(await complete("two", { type: "text" }))).toBeNull();
  expect(t.runner.jobs.map(({ message }) => message)).toEqual(["Where?", "Where?"]);
});

const ORIGIN = "https://chat.example.com";

function preflight(path: string, origin: string) {
  const headers = {
    origin,
    "access-control-request-method": "POST",
    "access-control-request-headers": "authorization",
  };
  return fetch(t.gateway.url + path, { method: "OPTIONS", headers });
}

test("only a listed page may call from a browser, under /v1 alone, and it can read refusals, answers and streams", async () => {
  const allowed = (response: Response) => response.headers.get("access-control-allow-origin");
  const { status, headers } = await preflight("/v1/chat/completions", ORIGIN);
  expect([status, Object.fromEntries(headers)]).toMatchObject([
    204,
    { "access-control-allow-origin": ORIGIN, "access-control-allow-headers": "authorization" },
  ]);
  expect(headers.has("access-control-allow-credentials")).toBe(false);
  expect(allowed(await preflight("/v1/chat/completions", "https://other.example"))).toBeNull();
  expect(allowed(await preflight("/api/runs", ORIGIN))).toBeNull();

  const refused = await fetch(`${t.baseURL}/models`, { headers: { origin: ORIGIN } });
  expect([refused.status, allowed(refused)]).toEqual([401, ORIGIN]);
  for (const stream of [false, true]) {
    const response = await t.ada.responses
      .create({ model: "one", input: "hi", stream }, { headers: { origin: ORIGIN } })
      .asResponse();
    expect(allowed(response)).toBe(ORIGIN);
    expect(await response.text()).toContain(stream ? "response.completed" : '"status":"completed"');
    expect(response.headers.get("x-sallyport-run-id")).toBe(t.runner.jobs.at(-1)!.run_id);
  }
});

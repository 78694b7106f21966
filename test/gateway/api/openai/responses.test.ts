import { describe, expect, test } from "vitest";
import { FAILURE, useGateway } from "./fixture.ts";

const t = useGateway();

test("a plain response has the reply and its usage", async () => {
  t.runner.onJob = ({ job }) => ({ text: job.message, usage: { input_tokens: 2, output_tokens: 3, cost_usd: null } });
  expect(await t.ada.responses.create({ model: "one", instructions: "Be brief.", input: "hi" })).toMatchObject({
    status: "completed",
    output_text: "Be brief.\n\nhi",
    usage: { input_tokens: 2, output_tokens: 3, total_tokens: 5 },
  });
});

test("a stream has every event, in order", async () => {
  t.runner.onJob = async (attempt) => {
    await attempt.report([{ type: "text", text: "Hel" }]);
    return "Hello";
  };
  const stream = t.ada.responses.stream({ model: "one", input: "hi" });
  const events = await Array.fromAsync(stream);
  expect(events.map(({ type }) => type.replace("response.", "")).join(" ")).toBe(
    "created in_progress output_item.added content_part.added output_text.delta output_text.delta " +
      "output_text.done content_part.done output_item.done completed",
  );
  expect(events.map((event) => event.sequence_number)).toEqual([...events.keys()]);
  expect((await stream.finalResponse()).output_text).toBe("Hello");
});

test("a failed run throws, plain or streamed, and runs once", async () => {
  t.runner.onJob = () => ({ ...FAILURE, text: "half" });
  const request = { model: "one", input: "hi" };
  await expect(t.ada.responses.create(request)).rejects.toMatchObject({ status: 400, code: "exit_nonzero" });
  await expect(t.ada.responses.stream(request).finalResponse()).rejects.toThrow("exited with 3");
  expect(t.runner.jobs).toHaveLength(2);
});

test("images, files and uploads reach the agent", async () => {
  const upload = await fetch(`${t.gateway.url}/api/uploads?name=big.bin`, {
    method: "POST",
    headers: { authorization: "Bearer ada-token" },
    body: "big",
  });
  const content = [
    { type: "input_image", detail: "auto", image_url: `data:image/jpeg;base64,${btoa("jpg")}` },
    { type: "input_file", filename: "a.pdf", file_data: `data:application/pdf;base64,${btoa("pdf")}` },
    { type: "input_file", file_id: ((await upload.json()) as { upload_id: string }).upload_id },
  ] as const;
  await t.ada.responses.create({ model: "one", input: [{ role: "user", content: [...content] }] });
  expect(t.runner.jobs[0]!.files.map(({ name }) => name)).toEqual(["image.jpg", "a.pdf", "big.bin"]);
  const remote = { type: "input_file", file_url: `${t.gateway.url}/healthz` } as const;
  await expect(t.ada.responses.create({ model: "one", input: [{ role: "user", content: [remote] }] })).rejects.toThrow(
    "fetches no URL",
  );
});

describe("previous_response_id", () => {
  test("carries the history on, without the old instructions", async () => {
    t.runner.onJob = () => `answer ${t.runner.jobs.length}`;
    const first = await t.ada.responses.create({ model: "one", instructions: "Old.", input: "one" });
    const second = await t.ada.responses.create({ model: "one", input: "two", previous_response_id: first.id });
    await t.ada.responses.create({
      model: "one",
      instructions: "New.",
      input: "three",
      previous_response_id: second.id,
    });
    expect(t.runner.jobs[2]!.message.replaceAll("Earlier, from the ", "")).toBe(
      "New.\n\n[user]\n> one\n\n[assistant]\n> answer 1\n\n[user]\n> two\n\n[assistant]\n> answer 2\n\nthree",
    );
  });

  test("stays in the session that the response was in", async () => {
    const first = await t.ada.responses.create({ model: "one", input: "one", conversation: "c1" });
    await t.ada.responses.create({ model: "one", input: "two", previous_response_id: first.id });
    expect(t.runner.jobs[1]).toMatchObject({ message: "two", session: { key: t.runner.jobs[0]!.session!.key } });
  });

  test("and references bring no more text than a request may hold", async () => {
    t.runner.onJob = () => "x".repeat(900_000);
    const { output } = await t.ada.responses.create({ model: "one", input: "long" });
    const references = Array.from({ length: 500 }, () => ({ type: "item_reference", id: output[0]!.id! }) as const);
    const request = t.ada.responses.create({ input: [...references, { role: "user", content: "x" }] });
    await expect(request).rejects.toMatchObject({ status: 413, message: expect.stringContaining("referenced items") });
  });

  test("and references find only the caller's own responses", async () => {
    const { id, output } = await t.ada.responses.create({ model: "one", input: "secret" });
    const { responses } = t.as("bob-token");
    const input = [{ type: "item_reference", id: output[0]!.id! } as const, { role: "user", content: "x" } as const];
    await expect(responses.create({ input: "x", previous_response_id: id })).rejects.toMatchObject({ status: 404 });
    await expect(responses.create({ input })).rejects.toMatchObject({ status: 404 });
  });
});

describe("a token that acts for a group", () => {
  const call = async (token: string, headers: Record<string, string>, model = "one") => {
    const { id } = await t.as(token).responses.create({ model, input: "x" }, { headers });
    return (await t.gateway.client.getRun(id.replace("resp_", ""))).identity;
  };

  test("gives each member their own routing and sessions", async () => {
    const session = { "X-Session-Id": "chat" };
    expect(await call("webui-token", { ...session, "X-OpenWebUI-User-Email": "ADA@example.com" }, "two")).toBe("ada");
    expect(await call("webui-token", { ...session, "X-Sallyport-User": "cy" })).toBe("cy");
    expect(await call("webui-token", session)).toBe("webui");
    expect(new Set(t.runner.jobs.map((job) => job.session!.key)).size).toBe(3);
    await expect(call("webui-token", { "X-Sallyport-User": "cy" }, "two")).rejects.toMatchObject({ status: 403 });
  });

  test("reaches nobody else, and gains no operator's powers", async () => {
    for (const [token, user] of [
      ["webui-token", "bob"],
      ["webui-token", "admin"],
      ["webui-token", ""],
      ["bob-token", "cy"],
    ] as const)
      await expect(call(token, { "X-Sallyport-User": user })).rejects.toMatchObject({ status: 403 });
    expect(await call("bob-token", { "X-OpenWebUI-User-Email": "ada@example.com" })).toBe("bob");
    const { id } = await t.as("bob-token").responses.create({ input: "secret" });
    const headers = { "X-Sallyport-User": "ada" };
    await expect(
      t.as("webui-token").responses.create({ input: "x", previous_response_id: id }, { headers }),
    ).rejects.toMatchObject({ status: 404 });
  });
});

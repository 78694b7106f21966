/** The upstreams that take one request for a turn. */
import { createHmac } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { z } from "zod";
import { eventStream, FakeUpstream, json, linkedFiles, SECRET } from "./upstream.ts";

const notFound = () => new Response("Not Found", { status: 404 });

export class FakeOpenAi extends FakeUpstream {
  settings = () => ({ kind: "openai-compat", api_key_env: "KEY", model: "small" });

  protected async handle(request: Request, route: string) {
    this.requireKey(request);
    if (route === "GET /v1/models") return json({ data: [{ id: "small" }] });
    if (route !== "POST /v1/chat/completions") return notFound();
    const content = z.union([z.string(), z.array(z.object({ type: z.literal("text"), text: z.string() }))]);
    const messages = z.array(z.object({ role: z.enum(["user", "assistant"]), content })).min(1);
    const body = this.parse(await request.json(), z.object({ model: z.string(), messages, stream: z.literal(true) }));
    const texts = body.messages.map((each) =>
      typeof each.content === "string" ? [each.content] : each.content.map(({ text }) => text),
    );
    const [text, ...files] = texts.pop()!;
    const turn = this.take({
      text: text!,
      history: texts.flat(),
      model: body.model,
      files: files.map((file) => ({ text: file.replace(/^.*\n/, "") })),
    });
    request.signal.addEventListener("abort", () => (turn.stopped = true));
    return eventStream(
      (async function* () {
        const ending = await turn.ended;
        yield "failure" in ending
          ? { error: { message: ending.failure } }
          : { choices: [{ delta: { content: ending.text }, finish_reason: "stop" }] };
        yield "[DONE]";
      })(),
    );
  }
}

export class FakeService extends FakeUpstream {
  settings = () => ({ kind: "http", signing_secret_env: "SECRET" });

  protected async handle(request: Request) {
    const raw = await request.text();
    new Webhook(SECRET, { format: "raw" }).verify(raw, Object.fromEntries(request.headers));
    const { message, session, model, files, callback } = JSON.parse(raw);
    const fetched = files.map(async ({ name, url }) => ({ name, text: await (await fetch(url)).text() }));
    void this.take({ text: message, session, model, files: await Promise.all(fetched) }).ended.then((ending) =>
      this.callBack(
        callback.url,
        callback.token,
        "failure" in ending
          ? { error: ending.failure }
          : { text: ending.text, files: ending.files?.map(({ name, text }) => ({ name, data_base64: btoa(text) })) },
      ),
    );
    return new Response(null, { status: 202 });
  }
}

export class FakeIronClaw extends FakeUpstream {
  settings = () => ({ kind: "ironclaw", signing_secret_env: "SECRET" });
  limited = false;

  protected async handle(request: Request, route: string) {
    if (route !== "POST /webhook") return notFound();
    if (this.limited) return json({ status: "error", response: "Rate limit exceeded" }, 429);
    if (request.headers.get("content-type") !== "application/json") return json({ status: "error" }, 415);
    const raw = await request.text();
    if (
      request.headers.get("x-hub-signature-256") !== `sha256=${createHmac("sha256", SECRET).update(raw).digest("hex")}`
    ) {
      return json({ status: "error", response: "Invalid webhook signature" }, 401);
    }
    const attachment = z.strictObject({ mime_type: z.string(), filename: z.string(), data_base64: z.base64() });
    const body = this.parse(
      JSON.parse(raw),
      z.strictObject({
        content: z.string().refine((text) => Buffer.byteLength(text) <= 32 * 1024),
        user_id: z.string().optional(),
        thread_id: z.string().optional(),
        wait_for_response: z.boolean().default(false),
        attachments: z.array(attachment).max(5).default([]),
      }),
    );
    const inline = body.attachments.map(({ filename, data_base64 }) => ({ name: filename, text: atob(data_base64) }));
    const turn = this.take({
      text: body.content,
      session: body.thread_id,
      files: [...inline, ...(await linkedFiles(body.content))],
    });
    if (!body.wait_for_response) return json({ message_id: turn.id, status: "accepted", response: null });
    const ending = await turn.ended;
    return json({
      message_id: turn.id,
      status: "accepted",
      response: "failure" in ending ? "Response timeout" : ending.text,
    });
  }
}

export class FakeZeroClaw extends FakeUpstream {
  settings = () => ({ kind: "zeroclaw", api_key_env: "KEY", webhook_secret_env: "SECRET" });

  protected async handle(request: Request, route: string) {
    if (route !== "POST /webhook") return notFound();
    this.requireKey(request);
    if (request.headers.get("x-webhook-secret") !== SECRET) return json({ error: "Unauthorized" }, 401);
    const { message } = this.parse(await request.json(), z.object({ message: z.string().max(64 * 1024) }));
    // Any other id is ignored without a word.
    const session = /^[\w.-]{1,128}$/.exec(request.headers.get("x-session-id") ?? "")?.[0];
    const ending = await this.take({ text: message, session, files: await linkedFiles(message) }).ended;
    return json(
      "failure" in ending
        ? { status: "duplicate", idempotent: true, message: ending.failure }
        : { response: ending.text, model: "m" },
    );
  }
}

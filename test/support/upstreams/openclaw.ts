import { createHash } from "node:crypto";
import { z } from "zod";
import { FakeUpstream, json, linkedFiles, SECRET } from "./upstream.ts";

/** OpenClaw with the bridge plugin. */
export class FakeOpenClawBridge extends FakeUpstream {
  settings = () => ({ kind: "openclaw-channel", api_key_env: "KEY", reply_token_env: "SECRET" });

  protected async handle(request: Request, route: string) {
    if (!route.endsWith(" /calciforge/inbound"))
      return new Response("<!doctype html>", { headers: { "content-type": "text/html" } });
    this.requireKey(request);
    const replyWebhook = `${this.gatewayUrl}/hooks/reply`;
    if (request.method === "GET") {
      const replyAuthTokenSha256 = createHash("sha256").update(SECRET).digest("hex").slice(0, 16);
      return json({ ok: true, plugin: "sallyport", replyWebhook, replyAuthTokenSha256, agents: ["main"] });
    }
    if (request.method === "DELETE") {
      this.find(new URL(request.url).searchParams.get("requestId"))!.stopped = true;
      return json({ ok: true });
    }
    const { message, sessionKey, requestId, attachments } = this.parse(
      await request.json(),
      z.object({
        message: z.string(),
        sessionKey: z.string().min(1),
        requestId: z.string(),
        sender: z.string(),
        agentId: z.literal("main"),
        attachments: z.array(z.object({ name: z.string(), dataBase64: z.base64() })).default([]),
      }),
    );
    const files = attachments.map(({ name, dataBase64 }) => ({ name, text: atob(dataBase64) }));
    const turn = Object.assign(this.take({ text: message, session: sessionKey, files }), { id: requestId });
    void turn.ended.then((ending) =>
      this.callBack(replyWebhook, SECRET, {
        sessionKey,
        requestId,
        ...("failure" in ending
          ? { message: `OpenClaw dispatch failed: ${ending.failure}` }
          : {
              message: ending.text,
              attachments: ending.files?.map(({ name, text }) => ({
                name,
                data_base64: `data:text/plain;base64,${btoa(text)}`,
              })),
            }),
      }),
    );
    return json({ ok: true, attachments: files.length });
  }
}

/** OpenClaw's own `/hooks/agent`. A turn's ending here is only whether it is admitted. */
export class FakeOpenClawHooks extends FakeUpstream {
  settings = () => ({ kind: "openclaw-hook", api_key_env: "KEY", session_prefix: "hook:" });

  protected async handle(request: Request, route: string) {
    if (route !== "POST /hooks/agent") return new Response("Not Found", { status: 404 });
    this.requireKey(request);
    const { message, sessionKey, sessionMode, model } = this.parse(
      await request.json(),
      z.object({
        message: z.string().min(1),
        sessionKey: z.string().startsWith("hook:").optional(),
        sessionMode: z.enum(["isolated", "persistent"]).default("isolated"),
        model: z.string().optional(),
        idempotencyKey: z.string().max(256).optional(),
      }),
    );
    const session = sessionMode === "persistent" ? sessionKey : undefined;
    const turn = this.take({ text: message, session, model, files: await linkedFiles(message) });
    const ending = await turn.ended;
    return json("failure" in ending ? { ok: false, error: ending.failure } : { ok: true, runId: turn.id });
  }
}

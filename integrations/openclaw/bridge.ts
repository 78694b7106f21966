/** The route that a gateway calls: GET to probe, POST to start a turn, DELETE to stop one. */
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { listAgentIds } from "openclaw/plugin-sdk/agent-scope-runtime";
import type { PluginApi } from "openclaw/plugin-sdk/plugin-entry";
import { readJsonBodyWithLimit, runDetachedWebhookWork } from "openclaw/plugin-sdk/webhook-request-guards";
import { z } from "zod";
import { postReply } from "./reply.ts";
import { runTurn } from "./turn.ts";
import { inboundSchema, type Inbound } from "./wire.ts";

const MAX_BODY_BYTES = 150 * 1024 * 1024;

export interface Settings {
  authToken: string;
  replyWebhook: string;
  replyAuthToken: string;
}

type Outcome = [status: number, body: object];

function sha256(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

export class Bridge {
  readonly #api: PluginApi;
  readonly #settings: Settings;
  /** By request id. */
  readonly #running = new Map<string | undefined, AbortController>();

  constructor(api: PluginApi, settings: Settings) {
    this.#api = api;
    this.#settings = settings;
  }

  async handle(request: IncomingMessage): Promise<Outcome> {
    const { authToken, replyWebhook, replyAuthToken } = this.#settings;
    if (!timingSafeEqual(sha256(request.headers.authorization ?? ""), sha256(`Bearer ${authToken}`))) {
      return [401, { error: "The token is not the plugin's authToken." }];
    }
    if (request.method === "POST") return this.#accept(request);
    if (request.method === "GET") {
      const replyAuthTokenSha256 = sha256(replyAuthToken).toString("hex").slice(0, 16);
      const agents = listAgentIds(this.#api.runtime.config.current());
      return [200, { ok: true, plugin: "sallyport", replyWebhook, replyAuthTokenSha256, agents }];
    }
    if (request.method !== "DELETE") return [405, { error: "Use GET, POST or DELETE." }];
    const requestId = new URLSearchParams(request.url?.split("?")[1]).get("requestId");
    this.#running.get(requestId ?? "")?.abort();
    return [200, { ok: true }];
  }

  async #accept(request: IncomingMessage): Promise<Outcome> {
    const body = await readJsonBodyWithLimit(request, { maxBytes: MAX_BODY_BYTES });
    if (!body.ok) return [400, { error: body.error }];
    const { data: turn, error } = inboundSchema.safeParse(body.value);
    if (!turn) return [400, { error: z.prettifyError(error) }];
    const agents = listAgentIds(this.#api.runtime.config.current());
    if (!agents.includes(turn.agentId)) {
      return [400, { error: `There is no agent "${turn.agentId}". OpenClaw has: ${agents.join(", ")}.` }];
    }
    const stop = new AbortController();
    this.#running.set(turn.requestId, stop);
    runDetachedWebhookWork(() => this.#answer(turn, stop.signal))
      .catch((failure: unknown) => this.#api.logger.warn(`Sallyport: a turn was not run: ${String(failure)}`))
      .finally(() => this.#running.delete(turn.requestId));
    return [200, { ok: true, attachments: turn.attachments.length }];
  }

  async #answer(turn: Inbound, signal: AbortSignal): Promise<void> {
    const { sessionKey, requestId, channel } = turn;
    const { replyWebhook, replyAuthToken } = this.#settings;
    const answer = await runTurn(this.#api, turn, signal).catch((failure: unknown) => ({ error: String(failure) }));
    if (signal.aborted) return;
    const post = (content: object): Promise<number> =>
      postReply(replyWebhook, replyAuthToken, { sessionKey, requestId, channel, ...content });
    let status = await post(answer);
    if (status === 413 && "message" in answer) {
      status = await post({ message: `${answer.message}\n\nThe files were too large for the gateway.`.trim() });
    }
    // A reported failure may itself be answered with 400.
    if ((status < 200 || status >= 300) && !(status === 400 && "error" in answer)) {
      this.#api.logger.warn(`Sallyport: the gateway did not take a reply (${status || "no answer"}).`);
    }
  }
}

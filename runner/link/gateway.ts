/** The runner's HTTP requests to the gateway. Each can be repeated safely, and is, for as long as an outage lasts. */
import http, { type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";
import type { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import * as wire from "#protocol/job.ts";
import type { FileInfo } from "#protocol/run.ts";
import { USER_AGENT } from "#protocol/version.ts";
import type { Env } from "../host.ts";
import { refusalIn } from "./refusal.ts";

interface Request {
  method: "GET" | "POST" | "PUT";
  path: string;
  token: string;
  signal: AbortSignal;
  headers?: OutgoingHttpHeaders;
  /** A stream is opened anew for each try. */
  body?: string | (() => Readable);
}

/** The gateway's own refusal, which another try would not change. */
export class GatewayRefusal extends SallyportError {}

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;
const SILENT_AFTER_MS = 30_000;

/** For every request and WebSocket of the runner's to the gateway. */
export function gatewayHeaders(token: string): Record<string, string> {
  return { authorization: `Bearer ${token}`, "user-agent": USER_AGENT };
}

async function failureOf(response: IncomingMessage): Promise<Error> {
  const refusal = await refusalIn(response);
  if (refusal) return new GatewayRefusal("sandbox_error", refusal.message);
  // Unlike a proxy's other answers, this one is about the request, and would be the same at every try.
  if (response.statusCode === 413)
    return new GatewayRefusal(
      "sandbox_error",
      "Cloudflare or a proxy before the gateway refused it as too large (413).",
    );
  return new Error(`status ${response.statusCode}`);
}

export class Gateway {
  readonly url: string;
  readonly agent: http.Agent;
  readonly #runnerToken: string;
  readonly #logger: Logger;
  readonly #transport: typeof http | typeof https;

  constructor(url: string, runnerToken: string, env: Env, logger: Logger) {
    this.url = url.trim().replace(/\/+$/, "");
    this.#runnerToken = runnerToken;
    this.#logger = logger;
    const secure = new URL(this.url).protocol === "https:";
    this.#transport = secure ? https : http;
    // The host's proxy is for a gateway on the internet. One on plain HTTP is near by.
    const options = { keepAlive: true, noDelay: true, proxyEnv: secure ? env : undefined };
    this.agent = new this.#transport.Agent(options);
  }

  start(runId: string, request: wire.StartRequest, signal: AbortSignal): Promise<wire.Job> {
    const path = `/runner/runs/${encodeURIComponent(runId)}/start`;
    return this.#postJson({ path, token: this.#runnerToken, signal }, request).then((job) => wire.jobSchema.parse(job));
  }

  async report({ token }: wire.Job, report: wire.Report, signal: AbortSignal): Promise<wire.Directives> {
    return wire.directivesSchema.parse(await this.#postJson({ path: "/runner/attempt/report", token, signal }, report));
  }

  /** `path` is under /runner/attempt/. */
  ask({ token }: wire.Job, path: string, body: object, signal: AbortSignal): Promise<unknown> {
    return this.#postJson({ path: `/runner/attempt/${path}`, token, signal }, body);
  }

  /** `path` is under /runner/attempt/. If the download breaks off, `consume` is called again, from the start. */
  download<Result>(
    { token }: wire.Job,
    path: string,
    consume: (body: Readable) => Promise<Result>,
    signal: AbortSignal,
  ): Promise<Result> {
    return this.#persist({ method: "GET", path: `/runner/attempt/${path}`, token, signal }, consume);
  }

  /** `path` is under /runner/attempt/. Gives the answer's JSON, if it has any. */
  upload(
    { token }: wire.Job,
    path: string,
    file: Omit<FileInfo, "name"> & { open: () => Readable },
    signal: AbortSignal,
  ): Promise<unknown> {
    const headers = { "content-type": file.type, "content-length": file.size, [wire.SHA256_HEADER]: file.sha256 };
    const request = {
      method: "PUT",
      path: `/runner/attempt/${path}`,
      token,
      signal,
      headers,
      body: file.open,
    } as const;
    return this.#persist(request, async (response) => {
      if (response.headers["content-type"]?.includes("json")) return json(response);
      return void response.resume();
    });
  }

  #postJson(request: Pick<Request, "path" | "token" | "signal">, body: unknown): Promise<unknown> {
    const headers = { "content-type": "application/json" };
    return this.#persist({ ...request, method: "POST", headers, body: JSON.stringify(body) }, json);
  }

  /** Ends with the result, a `SallyportError`, or the signal's reason. */
  async #persist<Result>(request: Request, consume: (response: IncomingMessage) => Promise<Result>): Promise<Result> {
    const { signal } = request;
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      signal.throwIfAborted();
      try {
        const response = await this.#send(request);
        if (Math.floor((response.statusCode ?? 0) / 100) !== 2) throw await failureOf(response);
        return await consume(response).finally(() => response.complete || response.destroy());
      } catch (error) {
        if (error instanceof SallyportError) throw error;
        this.#logger.debug(`${request.method} ${request.path} will be tried again: ${messageOf(error)}`);
      }
      await sleep(pause, undefined, { signal }).catch(() => {});
    }
  }

  #send({ method, path, token, signal, headers, body }: Request): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const request = this.#transport.request(this.url + path, {
        method,
        signal,
        agent: this.agent,
        timeout: SILENT_AFTER_MS,
        headers: { ...headers, ...gatewayHeaders(token) },
      });
      let answer: IncomingMessage | undefined;
      request.on("response", (response) => resolve((answer = response.on("error", () => {})))).on("error", reject);
      // A response that has all arrived waits only for its reader. Node would drop what is unread, and end it as if whole.
      request.on("timeout", () => answer?.complete || request.destroy(new Error("the gateway went silent")));
      if (typeof body !== "function") return void request.end(body);
      const source = body().on("error", (error) => request.destroy(new SallyportError("sandbox_error", error.message)));
      source.pipe(request).on("close", () => source.destroy());
    });
  }
}

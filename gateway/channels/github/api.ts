import type { ChannelConfigOf } from "#protocol/config/channels.ts";
import { MINUTE_MS } from "../../time.ts";
import type { Secrets } from "../channel.ts";
import {
  failure,
  PlatformError,
  readJson,
  repeatable,
  request,
  requireSecret,
  retryAfterMs,
  statusError,
} from "../http.ts";
import { Memo } from "../memo.ts";
import { appJwt } from "./app-key.ts";

const PLATFORM = "GitHub";

export class GithubApi {
  readonly #config: ChannelConfigOf<"github">;
  readonly #secrets: Secrets;
  /** An installation's token lasts an hour. */
  readonly #tokens = new Memo<string>(45 * MINUTE_MS);

  constructor(config: ChannelConfigOf<"github">, secrets: Secrets) {
    this.#config = config;
    this.#secrets = secrets;
  }

  /** As the app itself, or as the token's owner. */
  async call<T extends object>(method: string, path: string, json?: object): Promise<Partial<T>> {
    const { app_id: app = "", private_key_env: key, token_env: token = "" } = this.#config;
    const bearer = key ? await appJwt(app, requireSecret(this.#secrets, key)) : requireSecret(this.#secrets, token);
    return this.#call<T>(bearer, method, path, json);
  }

  async inRepo<T extends object>(repo: string, method: string, path: string, json?: object): Promise<Partial<T>> {
    if (!/^[\w-]+\/(?!\.\.?$)[\w.-]+$/.test(repo)) throw failure("a GitHub chat is named as owner/repository");
    if (!this.#config.app_id) return this.call<T>(method, `/repos/${repo}${path}`, json);
    const token = await this.#tokens.get(repo, () => repeatable(this.#installationToken(repo)));
    return this.#call<T>(token, method, `/repos/${repo}${path}`, json);
  }

  async #installationToken(repo: string): Promise<string> {
    const { id } = await this.call<{ id: number }>("GET", `/repos/${repo}/installation`);
    const scope = { repositories: [repo.split("/")[1]] };
    return (await this.call<{ token: string }>("POST", `/app/installations/${id}/access_tokens`, scope)).token ?? "";
  }

  async #call<T extends object>(bearer: string, method: string, path: string, json?: object): Promise<Partial<T>> {
    const headers = {
      authorization: `Bearer ${bearer}`,
      accept: "application/vnd.github+json",
      "user-agent": "sallyport",
    };
    const response = await request(PLATFORM, this.#config.api_url + path, { method, headers, json });
    const answer = await readJson<T & { message: string }>(PLATFORM, response);
    if (response.ok) return answer;
    const error = statusError(PLATFORM, response, answer.message);
    const afterMs = rateLimitWait(response, error.message);
    throw afterMs === undefined ? error : new PlatformError({ kind: "retry", reason: error.message, afterMs });
  }
}

/** A rate limit may come as a 403. One that names no time asks for a minute. */
function rateLimitWait(response: Response, message: string): number | undefined {
  const { status, headers } = response;
  if (status !== 403 && status !== 429) return undefined;
  const spent = headers.get("x-ratelimit-remaining") === "0";
  const untilReset = spent ? Math.max(1000, Number(headers.get("x-ratelimit-reset")) * 1000 - Date.now()) : undefined;
  return retryAfterMs(response) ?? untilReset ?? (/rate limit/i.test(message) ? 60_000 : undefined);
}

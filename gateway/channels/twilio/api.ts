import type { ChannelConfigOf } from "#protocol/config/channels.ts";
import type { Secrets } from "../channel.ts";
import { download, failure, readJson, request, requireSecret, statusError } from "../http.ts";

const PLATFORM = "Twilio";

export class TwilioApi {
  readonly #config: ChannelConfigOf<"twilio">;
  readonly #secrets: Secrets;

  constructor(config: ChannelConfigOf<"twilio">, secrets: Secrets) {
    this.#config = config;
    this.#secrets = secrets;
  }

  /** `path` follows the account's own. */
  async call<T extends object>(path: string, form?: Record<string, string>): Promise<Partial<T>> {
    const url = `${this.#config.api_url}/2010-04-01/Accounts/${this.#config.account_sid}${path}`;
    const response = await request(PLATFORM, url, { headers: this.#auth(), body: form && new URLSearchParams(form) });
    const answer = await readJson<T & { message: string }>(PLATFORM, response);
    if (response.ok) return answer;
    throw statusError(PLATFORM, response, answer.message);
  }

  async numberSid(): Promise<string> {
    const { phone_number: number } = this.#config;
    const { incoming_phone_numbers: found } = await this.call<{
      incoming_phone_numbers: { sid: string; phone_number: string }[];
    }>(`/IncomingPhoneNumbers.json?PhoneNumber=${encodeURIComponent(number)}`);
    const sid = found?.find((candidate) => candidate.phone_number === number)?.sid;
    if (!sid) throw failure(`the account has no number ${number}`);
    return sid;
  }

  async file(url: string): Promise<Response> {
    if (!url.startsWith(`${this.#config.api_url}/`)) throw failure("the file is not stored at Twilio");
    return download(PLATFORM, url, this.#auth());
  }

  #auth(): Record<string, string> {
    const token = requireSecret(this.#secrets, this.#config.auth_token_env);
    return { authorization: `Basic ${btoa(`${this.#config.account_sid}:${token}`)}` };
  }
}

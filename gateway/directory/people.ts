/** Finds who a token or a chat sender is. */
import type { GatewayConfig } from "#protocol/config/config.ts";
import type { Secrets } from "../channels/channel.ts";
import { sha256Hex } from "../crypto.ts";
import { ADMIN, callerOf, type Caller } from "#protocol/policy/caller.ts";

export type Bearer = { kind: "caller"; caller: Caller } | { kind: "runner" };

export class People {
  /** By the token's hash, so that the time a look-up takes says nothing about a token. */
  readonly #bearers = new Map<string, Bearer>();
  readonly #senders = new Map<string, Caller>();
  readonly #identities = new Map<string, Caller>([[ADMIN.id, ADMIN]]);

  static async from(config: GatewayConfig, secrets: Secrets): Promise<People> {
    const people = new People();
    // Where two names hold one token by mistake, the later and weaker one counts.
    await people.#admit(secrets("SALLYPORT_ADMIN_TOKEN"), { kind: "caller", caller: ADMIN });
    for (const identity of config.identities) {
      const caller = callerOf(identity);
      people.#identities.set(caller.id, caller);
      for (const { channel, id } of identity.aliases) people.#senders.set(`${channel}:${id}`, caller);
      if (identity.token_env) await people.#admit(secrets(identity.token_env), { kind: "caller", caller });
    }
    await people.#admit(secrets("SALLYPORT_RUNNER_TOKEN"), { kind: "runner" });
    return people;
  }

  async bearer(token: string): Promise<Bearer | undefined> {
    return this.#bearers.get(await sha256Hex(token));
  }

  sender(channel: string, id: string): Caller | undefined {
    return this.#senders.get(`${channel}:${id}`);
  }

  identity(id: string): Caller | undefined {
    return this.#identities.get(id);
  }

  async #admit(token: string | undefined, bearer: Bearer): Promise<void> {
    if (token) this.#bearers.set(await sha256Hex(token), bearer);
  }
}

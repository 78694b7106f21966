/** The only way out to an upstream: below its endpoint, within a time limit, and never on to a redirect. */
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import { urlBelow, type RelayRequest } from "#protocol/relay.ts";
import { secretsOf, type Env } from "../env.ts";
import type { Connection, UpstreamRequest } from "./upstream.ts";

/** Has a runner make the call. */
export type Relay = (request: RelayRequest, body: UpstreamRequest["body"], signal: AbortSignal) => Promise<Response>;

export function connectionTo(env: Env, agent: HttpAgent, stop: AbortSignal, relay?: Relay): Connection<HttpAgent> {
  const secret = (name: string): string => {
    const value = secretsOf(env)(name);
    if (!value) throw new SallyportError("upstream_error", `${name} is not set on the gateway.`);
    return value;
  };
  const direct: Relay = ({ method, path, headers }, body, signal) => {
    const url = urlBelow(agent.endpoint, path);
    if (!url) throw new SallyportError("upstream_error", `${agent.id} named a path outside its endpoint.`);
    const key = agent.api_key_env && { authorization: `Bearer ${secret(agent.api_key_env)}` };
    return fetch(url, { method, headers: { ...headers, ...key }, body, signal, redirect: "manual" });
  };
  return {
    agent,
    secret,
    async fetch(path, { body, method = body === undefined ? "GET" : "POST", timeoutMs, ...request } = {}) {
      const signal = timeoutMs === undefined ? stop : AbortSignal.any([stop, AbortSignal.timeout(timeoutMs)]);
      const headers = { ...(body !== undefined && { "content-type": "application/json" }), ...request.headers };
      const send = agent.via === "runner" ? relay : direct;
      if (!send) throw new Error(`${agent.id} can be reached only through a runner`);
      const response = await send({ agent: agent.id, method, path, headers }, body, signal);
      if (response.status < 300 || response.status >= 400) return response;
      await response.body?.cancel();
      throw new SallyportError(
        "upstream_error",
        `${agent.id} answered with a redirect, which is not followed.`,
        "Set `endpoint` to the final URL.",
      );
    },
  };
}

/** The only way out to an upstream: below its endpoint, within a time limit, and never on to a redirect. */
import { isOnLoopback } from "#protocol/config/endpoints.ts";
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import { messageOf } from "#protocol/errors.ts";
import { urlBelow, type RelayRequest } from "#protocol/relay.ts";
import { sha256Hex } from "../crypto.ts";
import { currentDeployment, refreshDeployment, type Deployment } from "../directory/deployment.ts";
import { conversationKeyIn } from "../durable/rpc.ts";
import { secretsOf, type Env } from "../env.ts";
import { fetchOutside } from "../outbound.ts";
import { upstreamError } from "./responses.ts";
import type { Connection, UpstreamRequest } from "./upstream.ts";

/** The key of a registered agent is in the directory, of which this isolate's copy may be older than the run. */
async function keyOf(env: Env, name: string): Promise<string> {
  const stored = ({ remoteAgents }: Deployment): string | undefined =>
    remoteAgents.find(({ key }) => key?.name === name)?.key?.value;
  const key = secretsOf(env)(name) ?? stored(await currentDeployment(env)) ?? stored(await refreshDeployment(env));
  return key ?? notSet(name);
}

function notSet(name: string): never {
  const hint = "Register the agent again. Its key is replaced by a new registration, and lost with a new admin token.";
  throw upstreamError(`${name} is not set on the gateway.`, name.startsWith("REGISTERED_KEY_") ? hint : undefined);
}

/** Where a path below an agent's endpoint leads. */
interface Address {
  path: string;
  url: string;
  isOnLoopback: boolean;
}

/** Each agent's last one. Finding it takes several URL parses, and a model is always called at the same path. */
const lastAddresses = new WeakMap<HttpAgent, Address>();

function addressOf(agent: HttpAgent, path: string): Address {
  const last = lastAddresses.get(agent);
  if (last?.path === path) return last;
  const url = urlBelow(agent.endpoint, path)?.href;
  if (!url) throw upstreamError(`${agent.id} named a path outside its endpoint.`);
  const address = { path, url, isOnLoopback: isOnLoopback(agent.endpoint) };
  lastAddresses.set(agent, address);
  return address;
}

/** The config refuses a private address that is spelled out. This refuses one that a name leads to. */
async function dial(env: Env, address: Address, init: RequestInit): Promise<Response> {
  const { url } = address;
  const network = env.SALLYPORT_PUBLIC_NETWORK;
  if (!network || address.isOnLoopback) return fetchOutside(url, init);
  try {
    return await fetchOutside(url, init, network);
  } catch (error) {
    if (!messageOf(error).endsWith("is not allowed")) throw error;
    const fix = 'Set via = "runner".';
    throw upstreamError(`${new URL(url).hostname} leads to a private address, which only a runner may reach.`, fix);
  }
}

export function connectionTo(
  env: Env,
  agent: HttpAgent,
  stop: AbortSignal,
  relay = relayFromWorker(env, agent.pool),
): Connection<HttpAgent> {
  const direct: Relay = async ({ method, path, headers }, body, signal) => {
    const address = addressOf(agent, path);
    const key = agent.api_key_env && { authorization: `Bearer ${await keyOf(env, agent.api_key_env)}` };
    return dial(env, address, { method, headers: { ...headers, ...key }, body, signal });
  };
  return {
    agent,
    secret: (name) => secretsOf(env)(name) ?? notSet(name),
    async fetch(path, { body, method = body === undefined ? "GET" : "POST", timeoutMs, ...request } = {}) {
      const signal = timeoutMs === undefined ? stop : AbortSignal.any([stop, AbortSignal.timeout(timeoutMs)]);
      const headers = { ...(body !== undefined && { "content-type": "application/json" }), ...request.headers };
      const send = agent.via === "runner" ? relay : direct;
      const response = await send({ agent: agent.id, method, path, headers }, body, signal);
      if (response.status < 300 || response.status >= 400) return response;
      await response.body?.cancel();
      const fix = "Set `endpoint` to the final URL.";
      throw upstreamError(`${agent.id} answered with a redirect, which is not followed.`, fix);
    },
  };
}

/** Has a runner make the call. */
export type Relay = (request: RelayRequest, body: UpstreamRequest["body"], signal: AbortSignal) => Promise<Response>;

export const RELAY_ORDER_HEADER = "x-relay-order";

export interface RelayOrder {
  pool: string;
  conversation: string;
  request: RelayRequest;
}

/** A runner can dial back only to an object, so a Worker borrows a conversation, one for each agent, that stores nothing. */
function relayFromWorker(env: Env, pool: string): Relay {
  return async (request, body, signal) => {
    const conversation = conversationKeyIn(await sha256Hex(`relay ${request.agent}`));
    const headers = { [RELAY_ORDER_HEADER]: JSON.stringify({ pool, conversation, request } satisfies RelayOrder) };
    const init = { method: "POST", headers, body, signal, redirect: "manual" };
    return env.CONVERSATION.getByName(conversation).fetch("https://conversation/", init);
  };
}

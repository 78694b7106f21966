import type { RelayRequest } from "#protocol/relay.ts";
import { sha256Hex } from "../crypto.ts";
import { conversationKeyIn } from "../durable/rpc.ts";
import type { Env } from "../env.ts";
import type { UpstreamRequest } from "./upstream.ts";

/** Has a runner make the call. */
export type Relay = (request: RelayRequest, body: UpstreamRequest["body"], signal: AbortSignal) => Promise<Response>;

export const RELAY_ORDER_HEADER = "x-relay-order";

export interface RelayOrder {
  pool: string;
  conversation: string;
  request: RelayRequest;
}

/** A runner can dial back only to an object, so a Worker borrows a conversation, one for each agent, that stores nothing. */
export function relayFromWorker(env: Env, pool: string): Relay {
  return async (request, body, signal) => {
    const conversation = conversationKeyIn(await sha256Hex(`relay ${request.agent}`));
    const headers = { [RELAY_ORDER_HEADER]: JSON.stringify({ pool, conversation, request } satisfies RelayOrder) };
    const init = { method: "POST", headers, body, signal, redirect: "manual" };
    return env.CONVERSATION.getByName(conversation).fetch("https://conversation/", init);
  };
}

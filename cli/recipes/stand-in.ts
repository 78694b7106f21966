/** What a smoke run has in place of the outside world: fixed answers on loopback, and a made-up key. */
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Agent } from "#protocol/config/agent.ts";
import { isHttpAgent } from "#protocol/config/http-agent.ts";
import type { Smoke } from "./recipe.ts";

const KEY_NAME = "SALLYPORT_SMOKE_KEY";
export const MADE_UP_ENV = { [KEY_NAME]: "a-made-up-key-that-opens-nothing" };

export interface StandIn {
  url: string;
  /** The requests that it had no answer for. */
  unanswered: Set<string>;
  stop(): void;
}

export async function startStandIn(answers: Smoke["answers"]): Promise<StandIn> {
  const unanswered = new Set<string>();
  const server = createServer((request, response) => {
    const asked = `${request.method} ${request.url?.split("?")[0]}`;
    const answer = answers[asked];
    if (answer === undefined) unanswered.add(asked);
    response.writeHead(answer === undefined ? 404 : 200, { "content-type": "application/json" });
    request.resume().on("end", () => response.end(JSON.stringify(answer ?? {})));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, unanswered, stop: () => server.close().closeAllConnections() };
}

function mapValues<Value>(table: Record<string, Value>, change: (value: Value) => Value): Record<string, Value> {
  return Object.fromEntries(Object.entries(table).map(([name, value]) => [name, change(value)]));
}

/** The same agent, able to reach the stand-in and nothing else. */
export function cutOff(agent: Agent, url: string): Agent {
  if (isHttpAgent(agent)) return { ...agent, endpoint: url, api_key_env: KEY_NAME };
  if (!("network" in agent)) return agent;
  return {
    ...agent,
    pool: "default",
    network: { ...agent.network, allow: [], allow_private: [], forward: {}, unlisted: "deny" },
    secrets: mapValues(agent.secrets, (secret) => ({ ...secret, from_env: KEY_NAME })),
    brokers: mapValues(agent.brokers, (broker) => ({ ...broker, url, auth: "bearer", from_env: KEY_NAME })),
  };
}

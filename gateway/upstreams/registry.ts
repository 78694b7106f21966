import type { HttpAgent, HttpAgentOf } from "#protocol/config/http-agent.ts";
import { plainHttp } from "./http/http.ts";
import { openAiCompat } from "./openai-compat/openai-compat.ts";
import type { Upstream } from "./upstream.ts";

const UPSTREAMS: { [Kind in HttpAgent["kind"]]: Upstream<HttpAgentOf<Kind>> } = {
  "openai-compat": openAiCompat,
  http: plainHttp,
};

export function upstreamFor(agent: HttpAgent): Upstream<HttpAgent> {
  return UPSTREAMS[agent.kind];
}

import type { HttpAgent, HttpAgentOf } from "#protocol/config/http-agent.ts";
import { a2a } from "./a2a/a2a.ts";
import { hermes } from "./hermes/hermes.ts";
import { plainHttp } from "./http/http.ts";
import { ironClaw } from "./ironclaw/ironclaw.ts";
import { openAiCompat } from "./openai-compat/openai-compat.ts";
import { openClawChannel } from "./openclaw/channel.ts";
import { openClawHook } from "./openclaw/hook.ts";
import { paperclip } from "./paperclip/paperclip.ts";
import type { Upstream } from "./upstream.ts";
import { zeroClaw } from "./zeroclaw/zeroclaw.ts";

const UPSTREAMS: { [Kind in HttpAgent["kind"]]: Upstream<HttpAgentOf<Kind>> } = {
  "openai-compat": openAiCompat,
  http: plainHttp,
  hermes,
  ironclaw: ironClaw,
  zeroclaw: zeroClaw,
  "openclaw-channel": openClawChannel,
  "openclaw-hook": openClawHook,
  a2a,
  paperclip,
};

export function upstreamFor(agent: HttpAgent): Upstream<HttpAgent> {
  return UPSTREAMS[agent.kind];
}

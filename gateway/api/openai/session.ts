import type { GatewayAgent } from "#protocol/config/agent.ts";
import type { RequestContext } from "../router.ts";
import { invalid } from "./errors.ts";

const MAX_SESSION_CHARS = 256;

/** Ours, then those of OpenClaw as a client and as a server, and of Hermes. The first that is present counts. */
const SESSION_HEADERS = [
  "x-session-id",
  "session_id",
  "session-id",
  "x-session-affinity",
  "x-openclaw-session-key",
  "x-hermes-session-id",
];

/** Open WebUI sends this unasked, so it must not cost an agent with no memory its history. */
const CHAT_HEADER = "x-openwebui-chat-id";

export function sessionOf(c: RequestContext, agent: GatewayAgent): string | undefined {
  const headers = agent.capabilities.includes("sessions") ? [...SESSION_HEADERS, CHAT_HEADER] : SESSION_HEADERS;
  const header = headers.find((name) => c.req.header(name));
  const session = header && c.req.header(header);
  if (session && session.length > MAX_SESSION_CHARS)
    throw invalid(`${header} is over ${MAX_SESSION_CHARS} characters.`);
  return session;
}

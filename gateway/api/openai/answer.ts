/** Starts the run that answers a request, and follows it to its end. */
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import { allowedAgent, routeFor } from "#protocol/policy/routing.ts";
import type { RunRequest, Usage } from "#protocol/run.ts";
import { replyWithFiles } from "../../artifacts/links.ts";
import { requireConfig } from "../../directory/deployment.ts";
import type { ApiRun } from "../../model/run.ts";
import { conversationOf } from "../../objects/stub.ts";
import { submitRun } from "../../submit.ts";
import { byteLength } from "../../text.ts";
import { followRun, waitForEnd } from "../following.ts";
import { LiveReply, type Piece } from "../live-reply.ts";
import { entranceOf, type RequestContext } from "../router.ts";
import { shownRun } from "../runs.ts";
import { invalid } from "./errors.ts";
import { openingOf, type Prompt } from "./prompt.ts";

export const RUN_ID_HEADER = "x-sallyport-run-id";

export interface Finished {
  text: string;
  usage?: Usage;
}

export interface Answer {
  /** The run's id, where there is a run. */
  id: string;
  model: string;
  /** In seconds. */
  created: number;
  /** Throws if the run fails. The pieces of kind `reply` add up to the text. */
  finish(onPiece?: (piece: Piece) => Promise<void>): Promise<Finished>;
  /** The client has gone. */
  abandon(): Promise<void>;
  /** For a call that is passed through: the model's response, once it has come, if it says "not now". */
  busy?(): Response | undefined;
}

export interface Target {
  agent: GatewayAgent;
  /** What follows the agent's id in `agent/model`. */
  model: string | undefined;
}

export function targetOf(c: RequestContext, name: string | undefined): Target {
  requireConfig(c.get("deployment"));
  const { config } = c.get("deployment");
  const route = routeFor(config, c.get("caller"));
  const [agent, ...model] = (name ?? "").split("/");
  return {
    agent: agent ? allowedAgent(config, route, agent) : route.defaultAgent,
    model: model.join("/") || undefined,
  };
}

function succeeded(run: ApiRun): ApiRun {
  if (run.status === "succeeded") return run;
  const { code, message, hint } = run.error ?? { code: "cancelled", message: "The client left before the end." };
  // An error has no place for files but its words.
  const files = replyWithFiles({ ...run, text: "" });
  throw SallyportError.from({
    code,
    message: `${run.agent} failed (${code}): ${message}`,
    hint: files ? `${hint ?? ""}\n\n${files}` : hint,
  });
}

/** Some HTTP agents refuse a message of over 32 KiB, and links to its files are still to be added. */
const HTTP_MESSAGE_BYTES = 24 * 1024;

function roomForOpening(c: RequestContext, { upstream }: GatewayAgent, message: string): number {
  const limit = c.get("deployment").config.limits.message_bytes;
  if (!upstream || upstream.kind === "openai-compat") return limit;
  return Math.min(limit, HTTP_MESSAGE_BYTES - byteLength(message));
}

export async function startAnswer(
  c: RequestContext,
  { agent, model }: Target,
  { assumed, ...request }: Pick<RunRequest, "message" | "files" | "session" | "metadata"> & Pick<Prompt, "assumed">,
  modelFields?: Record<string, unknown>,
): Promise<Answer> {
  const opening = openingOf(assumed, roomForOpening(c, agent, request.message));
  const entrance = { ...entranceOf(c, "openai"), modelFields, opening };
  const { id, created_at } = await submitRun(entrance, { ...request, agent: agent.id, model });
  c.header(RUN_ID_HEADER, id);
  return {
    id,
    model: model ? `${agent.id}/${model}` : agent.id,
    created: Math.floor(Date.parse(created_at) / 1000),
    async finish(onPiece) {
      const live = new LiveReply(agent, c.get("deployment").config.limits);
      const view = await (onPiece
        ? followRun(c, id, 0, async (events) => {
            for (const piece of events.flatMap((event) => live.take(event) ?? [])) await onPiece(piece);
          })
        : waitForEnd(c, id));
      const run = succeeded(await shownRun(c, view));
      const text = replyWithFiles(run);
      const rest = live.rest(text);
      if (rest) await onPiece?.({ kind: "reply", text: rest });
      return { text, usage: run.usage };
    },
    async abandon() {
      // A caller who sent a key can come back for the answer.
      if (entrance.idempotencyKey === undefined) await conversationOf(c.env, id).cancel(c.get("caller"), id);
    },
  };
}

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

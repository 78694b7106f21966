/**
 * A chat completion for an `openai-compat` agent whose caller holds the history. It goes to the upstream as it came,
 * tools and all, with no conversation in its way, and is recorded as a run when it is over.
 */
import { z } from "zod";
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { AgentEvent } from "#protocol/events.ts";
import { findRoute, isCalled } from "#protocol/policy/routing.ts";
import { admit } from "../../admission/admit.ts";
import { passBudgets } from "../../admission/budgets.ts";
import { newId, recordingShardKey } from "../../conversation/ids.ts";
import type { AnsweredRun } from "../../conversation/inbox/submit.ts";
import { ledgerOf } from "../../ledger/stub.ts";
import { clipBytes } from "../../text.ts";
import { duration } from "../../time.ts";
import { connectionTo } from "../../upstreams/connection.ts";
import { isStream, readCompletion, type Piece } from "../../upstreams/openai-compat/completion.ts";
import { expectOk, upstreamError } from "../../upstreams/responses.ts";
import type { Write } from "../kept-open.ts";
import { originOf, type RequestContext } from "../router.ts";
import { RUN_ID_HEADER, sessionOf, targetOf, type Answer, type Finished, type Target } from "./answer.ts";
import { busyRefusal, failureOf, invalid, isBusy } from "./errors.ts";
import { recordAfterwards } from "./recording.ts";
import { respondPlain, respondStreamed, within } from "./respond.ts";

export const anyChatSchema = z.compile(
  z.looseObject({
    model: z.string().max(512).optional(),
    messages: z.array(z.looseObject({ role: z.string(), content: z.unknown().optional() })).min(1),
    stream: z.boolean().nullish(),
    stream_options: z.looseObject({ include_usage: z.boolean().nullish() }).nullish(),
  }),
);
type AnyChat = z.output<typeof anyChatSchema>;

const MAX_RECORDED_CALLS = 100;
const MAX_KEPT_CHARS = 64 * 1024;
/** How long a stream's headers wait for the model's own. A model that is busy says so at once. */
const STREAM_HEADER_WAIT_MS = 5000;

/** With these, model routers let a caller choose another model, or send the operator's key to another server. */
const REDIRECTING_FIELDS = ["models", "fallbacks", "api_base", "base_url", "api_key"];

/** The target, if it is an `openai-compat` agent. Whatever is wrong with the name is left for the ordinary path to say. */
export function modelAgentOf(c: RequestContext, model: string | undefined): Target | undefined {
  const route = findRoute(c.get("deployment").config, c.get("caller"));
  const [name] = (model ?? "").split("/");
  const agent = name ? route?.agents.find((each) => isCalled(each, name)) : route?.defaultAgent;
  return agent?.kind === "openai-compat" ? targetOf(c, model) : undefined;
}

/** What the request says to the model besides its messages, such as `temperature`. */
function modelFieldsOf(request: AnyChat): Record<string, unknown> {
  const { model: _model, messages: _messages, stream: _stream, stream_options: _options, ...fields } = request;
  const refused = REDIRECTING_FIELDS.find((name) => name in fields);
  if (refused) throw invalid(`${refused} is not passed on, since the agent's config decides that.`);
  return fields;
}

/** The same for a turn that goes through its conversation, where they are stored with the run. */
export function keptFieldsOf(request: AnyChat): Record<string, unknown> {
  const fields = modelFieldsOf(request);
  if (JSON.stringify(fields).length <= MAX_KEPT_CHARS) return fields;
  throw new SallyportError(
    "too_large",
    `In a session, the fields besides messages may have ${MAX_KEPT_CHARS} characters.`,
  );
}

/** A session or an idempotency key needs the conversation, but a caller's tools can work only without it. */
export function passesThrough(c: RequestContext, agent: GatewayAgent, { tools, functions }: AnyChat): boolean {
  const hasTools = [tools, functions].some((list) => Array.isArray(list) && list.length > 0);
  if (!agent.upstream?.require_approval) return hasTools || !(sessionOf(c, agent) ?? c.req.header("idempotency-key"));
  if (hasTools) throw invalid(`Tools cannot be passed to ${agent.id}, whose work needs approval.`);
  return false;
}

interface Call extends Required<Answer> {
  /** Settles once the model's response has a status, or the call has failed before that. */
  responded: Promise<unknown>;
}

async function begin(
  c: RequestContext,
  target: Target,
  request: AnyChat,
  onPiece: (piece: Piece) => Promise<void> | void,
): Promise<Call> {
  const { agent } = target;
  const fields = modelFieldsOf(request);
  const last = request.messages.at(-1)?.content ?? "";
  const [deployment, caller] = [c.get("deployment"), c.get("caller")];
  const message = clipBytes(
    typeof last === "string" ? last : JSON.stringify(last),
    deployment.config.limits.message_bytes,
  );
  const { turn, allowances } = admit(deployment, {
    caller,
    conversation: await recordingShardKey(caller.id),
    source: "openai",
    origin: originOf(c),
    aside: true,
    agent: agent.id,
    model: target.model,
    message,
  });
  const id = newId("run", turn.conversation);
  // The budgets count by the run's id, never by an idempotency key, so that a repeat is counted too.
  const pass = await passBudgets(ledgerOf(c.env), turn, allowances, id, agent.timeout_ms);
  const startedAt = Date.now();
  c.header(RUN_ID_HEADER, id);
  const stop = new AbortController();
  const events: AgentEvent[] = [];
  const keepToolCall = (event: AgentEvent): void => {
    if (event.type === "tool_call" && events.length < MAX_RECORDED_CALLS) events.push(event);
  };

  async function send(): Promise<Response> {
    if (!agent.upstream) throw new Error(`${agent.id} is not an HTTP agent`);
    const body = JSON.stringify({
      ...fields,
      model: target.model ?? agent.model ?? agent.id,
      messages: request.messages,
      ...(request.stream && { stream: true, stream_options: { ...request.stream_options, include_usage: true } }),
    });
    return connectionTo(c.env, agent.upstream, stop.signal).fetch("/chat/completions", { body });
  }
  let busy: Response | undefined;
  const responded = send().then((response) => {
    if (isBusy(response)) busy = response;
    return response;
  });

  async function call(): Promise<Finished> {
    const response = await expectOk(await responded);
    if (isStream(response) !== Boolean(request.stream)) throw upstreamError("The upstream did not honour `stream`.");
    return readCompletion(response, keepToolCall, onPiece);
  }

  async function finish(): Promise<Finished> {
    const late = (): void =>
      stop.abort(new SallyportError("timeout", `${agent.id} did not finish within ${duration(agent.timeout_ms)}.`));
    const timer = setTimeout(late, agent.timeout_ms);
    let outcome: Pick<AnsweredRun, "text" | "usage" | "error">;
    try {
      outcome = await call();
    } catch (thrown) {
      const cause: unknown = stop.signal.reason ?? thrown;
      const error =
        cause instanceof SallyportError
          ? cause
          : upstreamError(`The call to ${agent.id} failed (${messageOf(cause)}).`);
      outcome = { text: "", error: error.detail };
      stop.abort();
    }
    clearTimeout(timer);
    const { usage, error } = outcome;
    const text = clipBytes(outcome.text, turn.limits.reply_bytes);
    await recordAfterwards(c, { id, turn, pass, message, startedAt, text, usage, error, events, endedAt: Date.now() });
    if (error) throw SallyportError.from(error);
    return outcome;
  }

  const abandon = (): Promise<void> =>
    Promise.resolve(stop.abort(new SallyportError("cancelled", "The client left before the end.")));
  const finished = finish();
  // A client that hangs up would otherwise take the call with it, and no budget would hear of it.
  c.executionCtx.waitUntil(finished.catch(() => undefined));
  const created = Math.floor(startedAt / 1000);
  return { id, model: "", created, finish: () => finished, abandon, busy: () => busy, responded };
}

export async function passThrough(c: RequestContext, target: Target, request: AnyChat): Promise<Response> {
  const model = target.model ? `${target.agent.id}/${target.model}` : target.agent.id;
  if (request.stream) return passStream(c, target, request, model);
  let completion = {};
  const call = await begin(c, target, request, (piece) => void (completion = { ...piece, model }));
  return respondPlain(c, call, () => completion);
}

async function passStream(c: RequestContext, target: Target, request: AnyChat, model: string): Promise<Response> {
  const stream = Promise.withResolvers<Write>();
  const send = async (data: object): Promise<void> => (await stream.promise)(`data: ${JSON.stringify(data)}\n\n`);
  // Usage is always asked for, as budgets need it. A client that did not ask may trip over a chunk with no choices.
  const isWanted = ({ choices }: Piece): boolean => Boolean(choices?.length || request.stream_options?.include_usage);
  const call = await begin(c, target, request, (piece) => (isWanted(piece) ? send({ ...piece, model }) : undefined));
  await within(STREAM_HEADER_WAIT_MS, Promise.allSettled([call.responded]));
  const busy = call.busy();
  if (busy) return busyRefusal(await call.finish().catch((error: unknown) => error), busy, c);
  return respondStreamed(c, call, async (write) => {
    stream.resolve(write);
    await call.finish().catch((error: unknown) => send({ error: failureOf(error, c) }));
    await write("data: [DONE]\n\n");
  });
}

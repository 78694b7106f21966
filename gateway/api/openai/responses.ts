/** `POST /v1/responses`, and `GET` for one that was made earlier. */
import { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import { conversationOf } from "../../objects/stub.ts";
import { byteLength } from "../../text.ts";
import { readJson, validated, type RequestContext } from "../router.ts";
import { shownRun } from "../runs.ts";
import { sessionOf, startAnswer, targetOf, type Answer } from "./answer.ts";
import { choreAnswer } from "./chores.ts";
import { invalid } from "./errors.ts";
import { formatSchema, withFormat } from "./format.ts";
import { messageSchema, readMessage, type Message } from "./messages.ts";
import { promptOf, quoted } from "./prompt.ts";
import { respondPlain } from "./respond.ts";
import { completedResponse, storedResponse, streamResponse } from "./response-events.ts";

/** Each is a call to a Durable Object. */
const MAX_REFERENCES = 500;
const READ_AT_ONCE = 8;

const idSchema = z.string().min(1).max(256);

const itemSchema = z.looseObject({ type: z.string().nullish(), id: idSchema.nullish(), role: z.unknown().optional() });
type Item = z.infer<typeof itemSchema>;

const requestSchema = z.object({
  model: z.string().max(512).optional(),
  input: z.preprocess(
    (input) => (typeof input === "string" ? [{ role: "user", content: input }] : input),
    z.array(itemSchema).min(1),
  ),
  instructions: z.string().nullish(),
  previous_response_id: idSchema.nullish(),
  conversation: z.union([idSchema, z.object({ id: idSchema }).transform(({ id }) => id)]).nullish(),
  metadata: z.record(z.string(), z.string()).nullish(),
  stream: z.boolean().nullish(),
  text: z.object({ format: formatSchema }).optional().catch(undefined),
  background: z.literal(false, "is not offered: use `POST /api/runs`").nullish(),
});
type ResponseRequest = z.infer<typeof requestSchema>;

function isReference({ type, id, role }: Item): boolean {
  return type === "item_reference" || (!type && role === undefined && typeof id === "string");
}

/** Reasoning and tool items, which only another provider can have made, are passed over. */
async function readItem(c: RequestContext, item: Item): Promise<Message[]> {
  if (isReference(item)) return [await referencedMessage(c, item.id ?? "")];
  if (item.type && item.type !== "message") return [];
  return [readMessage(validated(messageSchema, item))];
}

/** A few at a time, and no more text than the request could have held itself. */
async function readItems(c: RequestContext, input: Item[]): Promise<Message[]> {
  if (input.filter(isReference).length > MAX_REFERENCES) throw invalid(`input has over ${MAX_REFERENCES} references.`);
  const limit = c.get("deployment").config.limits.request_bytes;
  const messages: Message[] = [];
  let referenced = 0;
  for (let at = 0; at < input.length; at += READ_AT_ONCE) {
    const batch = input.slice(at, at + READ_AT_ONCE).map(async (item) => {
      const read = await readItem(c, item);
      if (isReference(item)) referenced += byteLength(read[0]?.text ?? "");
      return read;
    });
    messages.push(...(await Promise.all(batch)).flat());
    if (referenced > limit) throw new SallyportError("too_large", `The referenced items are over ${limit} bytes.`);
  }
  return messages;
}

async function begin(c: RequestContext, request: ResponseRequest): Promise<Answer> {
  const { model, input, instructions, previous_response_id, conversation } = request;
  const items = await readItems(c, input);
  const messages: Message[] = instructions ? [{ role: "system", text: instructions, files: [] }, ...items] : items;
  const chore = choreAnswer(model, messages);
  if (chore) return chore;

  const target = targetOf(c, model);
  const earlier = previous_response_id ? await continuation(c, previous_response_id) : undefined;
  const session = sessionOf(c, target.agent) ?? conversation ?? earlier?.session;
  const inSession = session !== undefined;
  const carried = inSession && session === earlier?.session ? "" : earlier?.history;
  const { message, files, history, assumed } = promptOf(messages, inSession, carried);
  const metadata = { ...request.metadata, history_span: history };
  const asked = withFormat(c, target.agent, message, request.text?.format);
  return startAnswer(c, target, { message: asked, files, session, assumed, metadata });
}

export async function createResponse(c: RequestContext): Promise<Response> {
  const request = await readJson(c, requestSchema);
  const answer = await begin(c, request);
  if (request.stream) return streamResponse(c, answer);
  return respondPlain(c, answer, (finished) => completedResponse(answer, finished));
}

const spanSchema = z.tuple([z.int(), z.int()]).catch([0, 0]);

/** A response's id holds its run's, so nothing else is stored for it. */
function runIdOf(id: string): string {
  return id.replace(/^(?:resp|msg)_/, "");
}

export async function readResponse(c: RequestContext, id: string): Promise<Response> {
  if (c.req.query("stream") === "true")
    throw invalid("A response cannot be streamed again.", "Follow its run at `GET /api/runs/{id}/events`.");
  const runId = runIdOf(id);
  const view = await conversationOf(c.env, runId).read(c.get("caller"), runId);
  return c.json(storedResponse(await shownRun(c, view)));
}

async function referencedMessage(c: RequestContext, itemId: string): Promise<Message> {
  const { text } = await conversationOf(c.env, itemId).read(c.get("caller"), runIdOf(itemId));
  return { role: "assistant", text, files: [] };
}

interface Continuation {
  session: string | undefined;
  /** All that was said up to the end of that response, quoted. Instructions are not carried over. */
  history: string;
}

async function continuation(c: RequestContext, responseId: string): Promise<Continuation> {
  const { run, message } = await conversationOf(c.env, responseId).exchange(c.get("caller"), runIdOf(responseId));
  const [start, end] = spanSchema.parse(run.metadata?.history_span);
  const history = message.slice(start, end) + quoted("user", message.slice(end)) + quoted("assistant", run.text);
  return { session: run.session, history };
}

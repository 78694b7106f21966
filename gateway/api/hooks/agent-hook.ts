/** `POST /hooks/agent`: starts a run for an automation. It takes the fields of OpenClaw's route of that name. */
import { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import { deliverySchema, platformIdSchema, runRequestSchema, type Delivery } from "#protocol/run.ts";
import type { ApiRun } from "../../model/run.ts";
import { submitRun } from "../../submit.ts";
import { waitForEnd } from "../following.ts";
import { entranceOf, readJson, type RequestContext } from "../router.ts";
import { shownRun } from "../runs.ts";

const ours = runRequestSchema.shape;

/** Unknown fields are passed over, since OpenClaw's list grows and its senders are not ours to change. */
const requestSchema = z.object({
  ...ours,
  message: z.string().regex(/\S/, "must not be empty"),
  deliver: z.union([z.boolean(), z.array(deliverySchema).max(8)]).optional(),
  name: z.string().max(256).optional(),
  agentId: ours.agent,
  sessionKey: ours.session,
  sessionMode: z.enum(["isolated", "persistent"]).optional(),
  channel: z.string().trim().toLowerCase().optional(),
  to: platformIdSchema.optional(),
  timeoutSeconds: z
    .number()
    .positive()
    .max(2 ** 31)
    .optional(),
  idempotencyKey: z.string().min(1).max(256).optional(),
  waitForCompletion: z.boolean().optional(),
});
type HookRequest = z.infer<typeof requestSchema>;

function deliveriesOf({ deliver, channel, to }: HookRequest): Delivery[] {
  if (deliver === false) return [];
  const listed = Array.isArray(deliver) ? deliver : [];
  if (channel === undefined && to === undefined) return listed;
  if (channel === undefined || to === undefined || channel === "last") {
    throw new SallyportError("invalid_request", "Give `channel` (a channel's id) and `to` (a chat's id) together.");
  }
  return [...listed, { channel, chat: to }];
}

function sessionOf({ session, sessionKey = session, sessionMode }: HookRequest): string | undefined {
  if (sessionMode === "persistent" && sessionKey === undefined) {
    throw new SallyportError("invalid_request", "A persistent session needs a `sessionKey`.");
  }
  return sessionMode === "isolated" ? undefined : sessionKey;
}

function completionOf({ status, text, artifacts }: ApiRun): object {
  return {
    status: status === "succeeded" ? "ok" : "error",
    replyDisposition: text || artifacts.length > 0 ? "visible" : "empty",
  };
}

export async function agentHook(c: RequestContext): Promise<Response> {
  const request = await readJson(c, requestSchema);
  const entrance = entranceOf(c, "hook:agent");
  entrance.idempotencyKey ??= c.req.header("x-openclaw-idempotency-key") || request.idempotencyKey;
  entrance.timeoutMs = request.timeoutSeconds && Math.ceil(request.timeoutSeconds * 1000);
  const { id } = await submitRun(entrance, {
    ...request,
    agent: request.agentId ?? request.agent,
    session: sessionOf(request),
    deliver: deliveriesOf(request),
    metadata: request.name === undefined ? request.metadata : { name: request.name, ...request.metadata },
  });
  if (!(request.waitForCompletion ?? request.wait)) return c.json({ ok: true, runId: id });
  const run = await shownRun(c, await waitForEnd(c, id));
  return c.json({ ok: true, runId: id, completion: completionOf(run), run });
}

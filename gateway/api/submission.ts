/** The one way in for every entrance but chat: authorise, store the files, and hand the turn to its conversation. */
import { SallyportError } from "#protocol/errors.ts";
import type { RunRequest } from "#protocol/run.ts";
import { apiSessionKey, shardKey } from "../conversation/ids.ts";
import type { Submission } from "../conversation/inbox/submit.ts";
import type { Turn } from "../conversation/runs/record.ts";
import type { RunView } from "../conversation/runs/view.ts";
import { randomHex, sha256Hex } from "../crypto.ts";
import type { Deployment } from "../directory/deployment.ts";
import type { Env } from "../env.ts";
import { passBudgets } from "../ledger/pass-budgets.ts";
import { conversationOf } from "../objects.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import { grantedDestination, type Destination } from "../policy/destinations.ts";
import { routeFor } from "#protocol/policy/routing.ts";
import { checkMessageSize, select } from "../policy/selection.ts";
import { byteLength } from "../text.ts";
import { storeRequestFiles } from "./request-files.ts";
import { originOf, type RequestContext } from "./router.ts";

const MAX_METADATA_BYTES = 16 * 1024;

export interface Entrance {
  env: Env;
  deployment: Deployment;
  caller: Caller;
  origin: string;
  source: string;
  /** A request with a key that this identity has used before gives the run that it started then. */
  idempotencyKey: string | undefined;
  /** Where the entrance itself sends the answer, after the deliveries asked for. It needs no grant. */
  writeBack?: Destination;
  /** It can shorten the agent's own limit, and never lengthen it. */
  timeoutMs?: number;
  modelFields?: Turn["modelFields"];
  opening?: Submission["opening"];
  /** The entrance does the work itself, and stores the run only when it is over. */
  recordedAfterwards?: boolean;
}

export function entranceOf(c: RequestContext, source: string): Entrance {
  const { deployment, caller } = c.var;
  return {
    env: c.env,
    deployment,
    caller,
    source,
    origin: originOf(c),
    idempotencyKey: c.req.header("idempotency-key") || undefined,
  };
}

/** Everything short of handing the turn over. A budget has counted it by the end. */
export async function authorise(entrance: Entrance, request: RunRequest): Promise<Submission> {
  const { env, deployment, caller, idempotencyKey } = entrance;
  const { config } = deployment;
  const { message, session, model, workspace, metadata } = request;
  if (deployment.configVersion === 0) throw new SallyportError("not_configured", "This gateway has no config yet.");
  checkMessageSize(message, config.limits);
  if (metadata && byteLength(JSON.stringify(metadata)) > MAX_METADATA_BYTES) {
    throw new SallyportError("too_large", `metadata is over ${MAX_METADATA_BYTES} bytes.`);
  }
  const route = routeFor(config, caller);
  const { agent, rule, reason } = select(config, route, request);
  const deliver = (request.deliver ?? []).map((wanted) => grantedDestination(route.deliveries, wanted));
  const files = await storeRequestFiles(env, deployment, caller, request.files ?? []);
  const conversation = await (session === undefined
    ? shardKey(caller.id, idempotencyKey)
    : apiSessionKey(caller.id, session));
  // Without the caller's key, one of ours still makes the calls to objects safe to repeat.
  const key = idempotencyKey === undefined ? randomHex(16) : await sha256Hex(idempotencyKey);
  const budgeted = await passBudgets(entrance, agent, `${conversation} ${key}`);
  const turn: Turn = {
    ...budgeted,
    conversation,
    identity: caller.id,
    tokenScope: caller.agents,
    source: entrance.source,
    modelFields: entrance.modelFields,
    origin: entrance.origin,
    configVersion: deployment.configVersion,
    limits: config.limits,
    agent: { ...agent, timeout_ms: Math.min(agent.timeout_ms, entrance.timeoutMs ?? Infinity) },
    timeoutMs: entrance.timeoutMs,
    rule,
    selectionReason: reason,
    aside: session === undefined,
    sessionName: session,
    model,
    workspace,
    metadata,
    files,
    deliver: entrance.writeBack ? [...deliver, entrance.writeBack] : deliver,
  };
  const asked = [
    request.agent,
    message,
    model,
    workspace,
    request.deliver,
    files.map(({ name, sha256 }) => [name, sha256]),
  ];
  const fingerprint = idempotencyKey === undefined ? null : await sha256Hex(JSON.stringify(asked));
  return { turn, message, opening: entrance.opening, key, fingerprint };
}

export async function submitRun(entrance: Entrance, request: RunRequest): Promise<RunView> {
  const submission = await authorise(entrance, request);
  return conversationOf(entrance.env, submission.turn.conversation).submit(submission);
}

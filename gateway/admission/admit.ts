/** Admission decides whether a request may run, and on which agent. It is the only maker of a `Turn`. */
import type { DeliveryGrant } from "#protocol/config/access.ts";
import type { Limits } from "#protocol/config/limits.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import { findGrant, isCalled, routeFor, type Place, type Route } from "#protocol/policy/routing.ts";
import type { Delivery } from "#protocol/run.ts";
import { requireConfig, type Deployment } from "../directory/deployment.ts";
import type { Allowance } from "../model/budget.ts";
import type { Destination } from "../model/destination.ts";
import type { Run } from "../model/run.ts";
import type { Lineage, Turn } from "../model/turn.ts";
import { byteLength, describeDestination } from "../text.ts";
import { allowancesFor } from "./budgets.ts";
import { select, type Wishes } from "./selection.ts";

const MAX_METADATA_BYTES = 16 * 1024;
const MAX_NESTING = 64;

/** What an entrance makes of a request. */
export interface AdmissionRequest
  extends
    Wishes,
    Pick<Turn, "conversation" | "source" | "origin" | "aside" | "sessionName" | "metadata" | "modelFields" | "chat"> {
  /** Verified by the entrance, with a token or a signature. */
  caller: Caller;
  message: string;
  /** Where the caller spoke, if that is not `chat`. It chooses their routing rule. */
  place?: Place;
  /** Where the caller wants the answer. Each place needs a grant. */
  deliver?: Delivery[];
  /** Where the entrance itself sends the answer, after those. It needs no grant. */
  writeBack?: Destination;
  /** It can shorten the agent's own limit, and never lengthen it. */
  timeoutMs?: number;
  questions?: boolean;
  /** The run that delegates this request. */
  parent?: Run;
}

export interface Admitted {
  turn: Turn;
  /** The budgets that the turn must pass (`passBudgets`) before it is dispatched. */
  allowances: Allowance[];
}

/**
 * Every entrance calls this, and it throws the refusal. It waits for nothing, so a chat can call it in the transaction
 * that stores the message. The conversation then recognises a repeat, has the budgets passed, and stores the run.
 */
export function admit(deployment: Pick<Deployment, "config" | "configVersion">, request: AdmissionRequest): Admitted {
  const { config, configVersion } = deployment;
  const { caller, parent, writeBack, timeoutMs } = request;
  requireConfig(deployment);

  // 1. Is the request within the limits?
  checkMessageSize(request.message, config.limits);
  checkNesting("metadata", request.metadata);
  checkNesting("The request", request.modelFields);
  checkMetadata(request.metadata);
  const lineage = parent && lineageUnder(parent);

  // 2. Which agents does the caller reach from here, within their token's scope?
  const route = routeFor(config, caller, request.place ?? request.chat ?? lineage?.chat);
  if (parent) checkDelegation(parent, route, request.agent ?? "");

  // 3. Which of them answers, and may it be asked for that model and repository?
  const { agent, rule, reason } = select(config, route, request);

  // 4. May the answer go where the caller wants it?
  const deliver = (request.deliver ?? []).map((wanted) => grantedDestination(route.deliveries, wanted));

  // 5. Which budgets apply?
  const allowances = allowancesFor(config, caller, agent, request.chat ?? lineage?.chat);

  const { conversation, source, origin, aside, sessionName, model, modelFields, metadata, chat } = request;
  const turn: Turn = {
    conversation,
    identity: caller.id,
    senderName: caller.name,
    groups: caller.groups,
    tokenScope: caller.agents,
    lineage,
    source,
    origin,
    configVersion,
    limits: config.limits,
    prices: config.prices,
    // The config's own object where it will do, so that a batch of turns serialises it once.
    agent: timeoutMs !== undefined && timeoutMs < agent.timeout_ms ? { ...agent, timeout_ms: timeoutMs } : agent,
    rule,
    selectionReason: parent ? `named by the agent ${parent.turn.agent.id}` : reason,
    aside,
    sessionName,
    model,
    timeoutMs,
    modelFields,
    metadata,
    chat,
    questions: request.questions,
    repo: chat && route.repo,
    instructions: chat && route.instructions,
    deliver: writeBack ? [...deliver, writeBack] : deliver,
  };
  return { turn, allowances };
}

/** A caller's own JSON is stored with the run, and neither SQLite nor a call between objects takes any depth. */
function checkNesting(name: string, value: unknown, depth = 1): void {
  if (typeof value !== "object" || value === null) return;
  if (depth > MAX_NESTING)
    throw new SallyportError("invalid_request", `${name} is nested more than ${MAX_NESTING} deep.`);
  for (const inner of Object.values(value)) checkNesting(name, inner, depth + 1);
}

function checkMetadata(metadata: Turn["metadata"]): void {
  if (metadata && byteLength(JSON.stringify(metadata)) > MAX_METADATA_BYTES) {
    throw new SallyportError("too_large", `metadata is over ${MAX_METADATA_BYTES} bytes.`);
  }
}

/** The place of a further child below `parent`. It refuses one that would pass a limit of delegation. */
export function lineageUnder(parent: Run): Lineage {
  const { agent, lineage: above, chat } = parent.turn;
  if (!agent.delegate) throw new SallyportError("forbidden", `The agent ${agent.id} may not delegate.`);
  const depth = (above?.depth ?? 0) + 1;
  const maxDepth = Math.min(agent.delegate.max_depth, above?.maxDepth ?? Infinity);
  const maxRuns = Math.min(agent.delegate.max_runs, above?.maxRuns ?? Infinity);
  if (depth > maxDepth) {
    throw new SallyportError("forbidden", `Delegation may go ${maxDepth} deep (delegate.max_depth).`);
  }
  if ((parent.children?.length ?? 0) >= maxRuns) {
    throw new SallyportError("forbidden", `A run may delegate ${maxRuns} times (delegate.max_runs).`);
  }
  return { parent: parent.id, depth, maxDepth, maxRuns, chat: chat ?? above?.chat };
}

/** A run may delegate only to an agent that its own agent lists, and that its sender could ask. */
function checkDelegation(parent: Run, route: Route, wanted: string): void {
  const names = parent.turn.agent.delegate?.agents ?? [];
  const open = route.agents.filter((agent) => names.some((name) => name === "*" || isCalled(agent, name)));
  if (open.some((agent) => isCalled(agent, wanted))) return;
  const listed = open.map(({ id }) => id).join(", ") || "no agent";
  throw new SallyportError("forbidden", `That agent is not open to this run. It may delegate to: ${listed}.`);
}

function grantedDestination(grants: DeliveryGrant[], wanted: Delivery): Destination {
  const grant = findGrant(grants, wanted);
  if (grant && "url" in grant) return grant;
  if (grant && "channel" in wanted) return wanted;
  throw new SallyportError(
    "forbidden",
    `You may not have answers delivered to ${describeDestination(wanted)}.`,
    "An operator can add it to `allowed_deliveries` in your routing rule.",
  );
}

function checkMessageSize(message: string, limits: Limits): void {
  if (message.length > limits.message_bytes || byteLength(message) > limits.message_bytes) {
    throw new SallyportError(
      "too_large",
      `The message is over ${limits.message_bytes} bytes.`,
      "Send long text as a file.",
    );
  }
}

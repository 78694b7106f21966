/** Makes a turn of what someone said in a chat. */
import { SallyportError } from "#protocol/errors.ts";
import type { InboundMessage } from "../../channels/channel.ts";
import type { Deployment } from "../../directory/deployment.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import { allowancesFor } from "../../policy/budgets.ts";
import type { ChatDestination } from "../../policy/destinations.ts";
import { routeFor, type Route } from "#protocol/policy/routing.ts";
import { checkMessageSize, select } from "../../policy/selection.ts";
import type { Context } from "../context.ts";
import { createRun } from "../runs/lifecycle.ts";
import type { RunRecord } from "../runs/record.ts";
import { lastPosition, runsBefore, textOf } from "../runs/store.ts";
import { chosen } from "../sessions/choices.ts";
import { isAgentCommand, type Seat } from "../sessions/sessions.ts";

/** A verified message from a known sender. */
export interface Arrival {
  conversation: string;
  channel: string;
  caller: Caller;
  origin: string;
  /** The revision of the directory by which the sender was identified. */
  revision: number;
  message: InboundMessage;
}

/** An arrival, in the conversation that it came to. */
export interface Visit extends Arrival {
  context: Context;
  deployment: Deployment;
}

export function chatOf({ channel, message }: Arrival): ChatDestination {
  return { channel, ...message.address };
}

export function routeOf(visit: Visit): Route {
  return routeFor(visit.deployment.config, visit.caller, chatOf(visit));
}

/** The agent that the sender has switched to, while they may still use it. Each person has their own. */
export function switchedAgent(visit: Visit): Seat["agent"] | undefined {
  const id = chosen(visit.context, ["agent", visit.caller.id]);
  return routeOf(visit).agents.find((agent) => agent.id === id);
}

export function seatOf(visit: Visit, agent = switchedAgent(visit) ?? routeOf(visit).defaultAgent): Seat {
  return { conversation: visit.conversation, identity: visit.caller.id, agent, limits: visit.deployment.config.limits };
}

const FIRST_TURN_SEARCH = 10;

/** An aside, a /command, and a turn that was lost or undone leave the thread's earlier text in no session. */
function isFirstTurn(context: Context): boolean {
  const last = lastPosition(context);
  const leftNothing = ({ run }: { run: RunRecord }): boolean =>
    run.aside ||
    run.undone === true ||
    (run.ending?.error !== undefined && run.ending.kept !== "session") ||
    isAgentCommand(textOf(context, run.id, "message"));
  return last < FIRST_TURN_SEARCH && runsBefore(context, last + 1, last).every(leftNothing);
}

export function startTurn(visit: Visit, text: string, aside?: { agent: string | undefined }): void {
  const { context, deployment, message } = visit;
  const { config } = deployment;
  if (!text.trim() && message.files.length === 0)
    throw new SallyportError("invalid_request", "There was no text or file in that message.");
  checkMessageSize(text, config.limits);
  const route = routeOf(visit);
  const named = aside?.agent ?? switchedAgent(visit)?.id;
  const model = chosen(context, ["model", visit.caller.id, named ?? route.defaultAgent.id]);
  const { agent, rule, reason } = select(config, route, { agent: named, model });
  const allowances = allowancesFor(config, visit.caller, agent);
  const channel = deployment.channels.get(visit.channel);
  const mustFetch = message.files.length > 0 || channel?.earlier !== undefined || channel?.workspace !== undefined;
  const turn = {
    ...seatOf(visit, agent),
    source: `channel:${visit.channel}`,
    origin: visit.origin,
    configVersion: deployment.configVersion,
    rule,
    selectionReason: reason,
    aside: aside !== undefined,
    model,
    files: [],
    unprepared:
      mustFetch || allowances.length > 0
        ? { allowances, files: message.files, first: isFirstTurn(context) }
        : undefined,
    chat: chatOf(visit),
    deliver: [],
  };
  createRun(context, turn, text);
}

/** `config explain`: the gateway's own routing, applied to the file here, so that an edit can be tried before a push. */
import type { Command } from "commander";
import { ADMIN_ID } from "#protocol/config/access.ts";
import { gatewayPart, type GatewayConfig } from "#protocol/config/config.ts";
import { SallyportError } from "#protocol/errors.ts";
import { ADMIN, callerOf, type Caller } from "#protocol/policy/caller.ts";
import { findRoute, isCalled, type Place } from "#protocol/policy/routing.ts";
import { didYouMean } from "../config/problems.ts";
import { loadConfig, openProject } from "../project/project.ts";
import { EXIT } from "../terminal/failure.ts";
import { answer, print } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";

interface ExplainOptions extends CommonOptions {
  channel?: string;
  chat?: string;
  agent?: string;
}

interface Explanation {
  allowed: boolean;
  identity?: string;
  /** Counted from 1. */
  rule?: number | null;
  agent?: string;
  allowed_agents?: string[];
  steps: string[];
}

function findCaller(config: GatewayConfig, sender: string, channel: string | undefined): Caller | undefined {
  const name = sender.toLowerCase();
  if (!channel && name === ADMIN_ID) return ADMIN;
  const identity = config.identities.find(({ id, aliases }) =>
    channel ? aliases.some((alias) => alias.channel === channel && alias.id === sender) : id === name,
  );
  return identity && callerOf(identity);
}

function describeRule(config: GatewayConfig, number: number | null): string {
  const rule = number === null ? undefined : config.routing[number - 1];
  if (!rule) return "The admin needs no routing rule.";
  const keys = (["identity", "group", "channel", "chat"] as const).filter((key) => rule[key] !== undefined);
  const conditions = keys.map((key) => `${key} = "${rule[key]}"`).join(", ") || "it has no conditions";
  return `Routing rule ${number} is the first that matches (${conditions}).`;
}

function explain(config: GatewayConfig, sender: string, place: Place | undefined, asked?: string): Explanation {
  const caller = findCaller(config, sender, place?.channel);
  if (!caller) {
    const alias = place && `the alias { channel = "${place.channel}", id = "${sender}" }`;
    return {
      allowed: false,
      steps: [`No identity in the file has ${alias ?? `the id "${sender}"`}, so nothing starts.`],
    };
  }
  const identity = caller.id;
  const who = `The sender is ${identity} (${[caller.role, ...caller.groups.map((group) => `in ${group}`)].join(", ")}).`;
  const route = findRoute(config, caller, place);
  if (!route) return { allowed: false, identity, steps: [who, "No routing rule matches, so nothing starts."] };
  const names = route.agents.map(({ id }) => id);
  const agent = asked === undefined ? route.defaultAgent : route.agents.find((each) => isCalled(each, asked));
  const outcome = agent ? `The message goes to ${agent.id} (${agent.kind}).` : `A message for "${asked}" is refused.`;
  const steps = [who, describeRule(config, route.rule), `They may use: ${names.join(", ")}.`, outcome];
  return { allowed: agent !== undefined, identity, rule: route.rule, agent: agent?.id, allowed_agents: names, steps };
}

function run(typed: string, options: ExplainOptions): void {
  const config = gatewayPart(loadConfig(openProject(options)));
  const sender = typed.trim();
  const channel = options.channel?.trim().toLowerCase();
  const channels = config.channels.map(({ id }) => id);
  if (channel && !channels.includes(channel)) {
    throw new SallyportError("not_found", `There is no channel "${channel}".${didYouMean(channel, channels)}`);
  }
  if (options.chat && !channel) throw new SallyportError("invalid_request", "--chat needs --channel.");
  const result = explain(
    config,
    sender,
    channel ? { channel, chat: options.chat ?? sender } : undefined,
    options.agent,
  );
  answer(options, result, () => print(result.steps.join("\n")));
  if (!result.allowed) process.exitCode = EXIT.refused;
}

export function addExplain(config: Command): void {
  subcommand(config, "explain <sender>", "Say what would happen to a sender's message, and by which rule", [
    "config explain ada                       # an identity, calling the API",
    "config explain 1001 --channel telegram   # a sender's id on a channel",
    "config explain 1001 --channel telegram --chat=-1001234 --agent brief",
  ])
    .option("--channel <id>", "the channel that the message comes by")
    .option("--chat <id>", "the chat that it is sent in (default: the sender's id)")
    .option("--agent <id>", "the agent that it asks for (default: the rule's)")
    .action(run);
}

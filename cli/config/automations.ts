/** Checks that routing lets each hook and schedule do what it says, so that none first fails with nobody watching. */
import Mustache from "mustache";
import { gatewayPart, type Config, type GatewayConfig } from "#protocol/config/config.ts";
import type { Hook } from "#protocol/config/hooks.ts";
import { messageOf } from "#protocol/errors.ts";
import { ADMIN } from "#protocol/policy/caller.ts";
import { findGrant, findRoute, isCalled } from "#protocol/policy/routing.ts";
import type { KeyPath, Problem } from "./problems.ts";

type Automation = Pick<Hook, "identity" | "agent" | "deliver">;

function routingProblems(config: GatewayConfig, path: KeyPath, { identity, agent, deliver }: Automation): Problem[] {
  const caller = [ADMIN, ...config.identities].find(({ id }) => id === identity);
  const route = caller && findRoute(config, caller);
  if (!route) {
    return [
      { path: [...path, "identity"], message: "no routing rule gives it an agent. Add one with no channel or chat." },
    ];
  }
  const problems: Problem[] = [];
  if (agent !== undefined && !route.agents.some((allowed) => isCalled(allowed, agent))) {
    const message = `${identity} may not use it. Add it to allowed_agents in their routing rule.`;
    problems.push({ path: [...path, "agent"], message });
  }
  for (const [index, wanted] of deliver.entries()) {
    const message = `${identity} may not deliver there. Add it to allowed_deliveries in their routing rule.`;
    if (!findGrant(route.deliveries, wanted)) problems.push({ path: [...path, "deliver", index], message });
  }
  return problems;
}

function templateProblems(path: KeyPath, template: string | undefined): Problem[] {
  try {
    Mustache.parse(template ?? "");
    return [];
  } catch (error) {
    return [{ path, message: `is not a valid template: ${messageOf(error)}.` }];
  }
}

/** For a config that is otherwise valid. */
export function automationProblems(whole: Config): Problem[] {
  const config = gatewayPart(whole);
  return [
    ...config.hooks.flatMap((hook, at) => [
      ...routingProblems(config, ["hooks", at], hook),
      ...templateProblems(["hooks", at, "message"], hook.message),
      ...templateProblems(["hooks", at, "session"], hook.session),
      ...(hook.paperclip && hook.session !== undefined
        ? [
            {
              path: ["hooks", at, "session"],
              message: "is not for Paperclip, where each issue is a session. Remove it.",
            },
          ]
        : []),
    ]),
    ...config.schedules.flatMap((schedule, at) => routingProblems(config, ["schedules", at], schedule)),
  ];
}

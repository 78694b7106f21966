/** What is allowed, and yet is usually a slip. */
import { ADMIN_ID } from "#protocol/config/access.ts";
import type { Config } from "#protocol/config/config.ts";
import { didYouMean } from "./problems.ts";

const CONDITIONS = ["identity", "group", "channel", "chat"] as const;

/** A group may also be filled by pairing or `identities add`, which the file cannot show. */
function emptyGroups(config: Config): string[] {
  const enrolled = config.channels.flatMap((channel) => channel.enrol?.group ?? []);
  const groups = [...config.identities.flatMap((identity) => identity.groups), ...enrolled];
  const approvers = ["requester", ADMIN_ID, ...config.identities.map(({ id }) => id), ...groups];
  const doubt = (key: string, name: string | undefined, known: string[]): string[] =>
    name === undefined || known.includes(name)
      ? []
      : [`${key}: "${name}" is nobody in this file, only those who are added later.${didYouMean(name, known)}`];
  return [
    ...config.routing.flatMap((rule, at) => doubt(`routing[${at}].group`, rule.group, groups)),
    ...config.budgets.flatMap((budget, at) => doubt(`budgets[${at}].group`, budget.group, groups)),
    ...config.agents.flatMap((agent, at) =>
      agent.approvers.flatMap((name) => doubt(`agents[${at}].approvers`, name, approvers)),
    ),
  ];
}

function shadowedRules({ routing }: Config): string[] {
  return routing.flatMap((rule, at) => {
    const first = routing.findIndex((other) => CONDITIONS.every((key) => [undefined, rule[key]].includes(other[key])));
    return first < at ? [`routing[${at}] never applies, since routing[${first}] matches first. Put it earlier.`] : [];
  });
}

function unroutedIdentities({ identities, routing }: Config): string[] {
  const isRouted = ({ id, groups }: Config["identities"][number]): boolean =>
    routing.some((rule) => (rule.identity ?? id) === id && (rule.group === undefined || groups.includes(rule.group)));
  return identities
    .filter((identity) => !isRouted(identity))
    .map(({ id }) => `No rule matches ${id}, who can start nothing. Add a [[routing]] rule.`);
}

export function doubtsAbout(config: Config): string[] {
  return [...emptyGroups(config), ...shadowedRules(config), ...unroutedIdentities(config)];
}

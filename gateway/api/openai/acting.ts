/** Lets one token, such as a chat UI's, act for the members of a group, who keep their own routing, sessions and budgets. */
import type { MiddlewareHandler } from "hono";
import { SallyportError } from "#protocol/errors.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import type { Deployment } from "../../directory/deployment.ts";
import { clip } from "../../text.ts";
import type { App } from "../router.ts";

const USER_HEADER = "x-sallyport-user";

function memberOf({ config, people }: Deployment, group: string, name: string): Caller | undefined {
  const wanted = name.trim().toLowerCase();
  const member = people.identity(config.identities.find(({ email }) => email === wanted)?.id ?? wanted);
  return member?.groups.includes(group) ? member : undefined;
}

export const actForMember: MiddlewareHandler<App> = (c, next) => {
  const { deployment, caller } = c.var;
  const grant = deployment.config.identities.find(({ id }) => id === caller.id)?.acts_for;
  // A header that a client sends unasked counts only where the config names it.
  const name = (grant?.header && c.req.header(grant.header)) ?? c.req.header(USER_HEADER);
  if (name === undefined) return next();
  const member = grant && memberOf(deployment, grant.group, name);
  if (!member) {
    throw new SallyportError(
      "forbidden",
      `This token may not act for ${JSON.stringify(clip(name, 128))}.`,
      "They need an identity, with that id or `email`, in the group that the token's `acts_for` names.",
    );
  }
  // Neither an operator's powers nor agents beyond the token's scope are gained this way.
  c.set("caller", { ...member, role: "member", agents: caller.agents });
  return next();
};

/** The routes of protocol/delegation.ts. */
import { delegatedSchema, delegationRequestSchema } from "#protocol/delegation.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { RunView } from "../model/run.ts";
import { conversationOf } from "../objects/stub.ts";
import { limitBody } from "./body-limits.ts";
import { readJson, router, type RequestContext } from "./router.ts";
import { claimsOf, get } from "./runner-attempt.ts";

const PATH = "/runner/attempt/delegations";

async function child(c: RequestContext, first?: "wait" | "cancel"): Promise<RunView> {
  const { run, attempt } = await claimsOf(c);
  return conversationOf(c.env, run).child(run, attempt, c.req.param("id") ?? "", first);
}

export const runnerDelegationRoutes = router();

runnerDelegationRoutes.post(
  PATH,
  limitBody((limits) => limits.request_bytes),
  async (c) => {
    const { run, attempt } = await claimsOf(c);
    const request = await readJson(c, delegationRequestSchema);
    try {
      return c.json(delegatedSchema.parse(await conversationOf(c.env, run).delegate(run, attempt, request)));
    } catch (error) {
      if (error instanceof SallyportError && error.status < 500) return c.json({ refused: error.detail });
      throw error;
    }
  },
);

for (const step of ["wait", "cancel"] as const) {
  runnerDelegationRoutes.post(`${PATH}/:id/${step}`, async (c) => c.json(delegatedSchema.parse(await child(c, step))));
}

runnerDelegationRoutes.get(`${PATH}/:id/artifacts/:n{\\d+}`, async (c) =>
  get(c, (await child(c)).artifacts[Number(c.req.param("n"))]?.key),
);

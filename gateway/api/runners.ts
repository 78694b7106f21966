import { z } from "@hono/zod-openapi";
import { SallyportError } from "#protocol/errors.ts";
import { poolListSchema, runnerListSchema, type PoolInfo, type RunnerInfo } from "#protocol/link.ts";
import { workspaceListSchema } from "#protocol/workspaces.ts";
import { ledgerOf } from "../ledger/stub.ts";
import { poolOf } from "../pool/stub.ts";
import { audit, operatorOnly } from "./auth.ts";
import { addRoute, json, router, type RequestContext } from "./router.ts";

export function poolNames(c: RequestContext): string[] {
  return [...new Set(["default", ...c.get("deployment").config.agents.map(({ pool }) => pool)])];
}

export async function allRunners(c: RequestContext): Promise<RunnerInfo[]> {
  return (await Promise.all(poolNames(c).map((name) => poolOf(c.env, name).runners()))).flat();
}

/** Also those that a runner has joined and no agent names, as after a mistyped `pool`. */
async function everyPoolName(c: RequestContext): Promise<string[]> {
  return [...new Set([...poolNames(c), ...(await ledgerOf(c.env).pools())])];
}

async function describePool(c: RequestContext, name: string): Promise<PoolInfo> {
  const agents = c
    .get("deployment")
    .config.agents.filter(({ pool, upstream }) => pool === name && (!upstream || upstream.via === "runner"))
    .map(({ id }) => id);
  return { name, agents, ...(await poolOf(c.env, name).load()) };
}

export const runnerRoutes = router();

addRoute(runnerRoutes, "get", "/api/runners", {
  summary: "List the connected runners",
  middleware: operatorOnly,
  responses: { 200: json(runnerListSchema, "The runners of every pool that an agent names") },
  handler: async (c) => c.json({ runners: await allRunners(c) }, 200),
});

addRoute(runnerRoutes, "get", "/api/pools", {
  summary: "List the pools, each with its runners, their load, and the jobs that wait",
  middleware: operatorOnly,
  responses: { 200: json(poolListSchema, "Every pool that has an agent, a runner or a job") },
  async handler(c) {
    const pools = await Promise.all((await everyPoolName(c)).map((name) => describePool(c, name)));
    const isInUse = ({ agents, runners, queued }: PoolInfo): boolean => agents.length + runners.length + queued > 0;
    return c.json({ pools: pools.filter(isInUse) }, 200);
  },
});

addRoute(runnerRoutes, "get", "/api/workspaces", {
  summary: "List the workspaces that each connected runner has prepared",
  middleware: operatorOnly,
  responses: { 200: json(workspaceListSchema, "As the runners last reported them") },
  async handler(c) {
    const lists = await Promise.all((await everyPoolName(c)).map((name) => poolOf(c.env, name).workspaces()));
    return c.json({ runners: lists.flat() }, 200);
  },
});

addRoute(runnerRoutes, "post", "/api/runners/{id}/drain", {
  summary: "Have a runner finish its jobs and take no more",
  middleware: operatorOnly,
  responses: { 202: json(z.object({ ok: z.literal(true) }), "The runner has been told") },
  async handler(c) {
    const names = await everyPoolName(c);
    const told = await Promise.all(names.map((name) => poolOf(c.env, name).drain(c.req.param("id"))));
    if (!told.includes(true)) throw new SallyportError("not_found", "No runner with that id is connected.");
    await audit(c, c.get("caller"), "runner.drained", c.req.param("id"));
    return c.json({ ok: true as const }, 202);
  },
});

import type { Schedule } from "#protocol/config/schedules.ts";
import { SallyportError } from "#protocol/errors.ts";
import { readsEverything, type Caller } from "#protocol/policy/caller.ts";
import { runSchema } from "#protocol/run.ts";
import { scheduleListSchema, type ScheduleInfo } from "#protocol/schedule.ts";
import type { ScheduleState } from "../directory/schedules.ts";
import { directoryOf } from "../directory/stub.ts";
import { unlessUpgrading } from "../durable/builds.ts";
import { lastRun, startScheduledRun } from "../schedules.ts";
import { audit } from "./auth.ts";
import { addRoute, entranceOf, json, router, type RequestContext } from "./router.ts";
import { shownRun } from "./runs.ts";

/** A token that is limited to some agents reaches no schedule, since a schedule acts with its identity's full rights. */
function owns(caller: Caller, schedule: Schedule): boolean {
  return caller.agents === undefined && (readsEverything(caller) || caller.id === schedule.identity);
}

async function infoOf(c: RequestContext, state: ScheduleState): Promise<ScheduleInfo> {
  const { id, cron, timezone, identity, agent } = state.schedule;
  const dueAt = c.get("deployment").people.identity(identity) && state.dueAt;
  const run = await lastRun(c.env, state.lastRunId);
  return {
    id,
    cron,
    timezone,
    identity,
    agent,
    next_at: dueAt === undefined ? null : new Date(dueAt).toISOString(),
    last_firing: state.lastFiring,
    last_run: run && { id: run.id, status: run.status, created_at: run.created_at, error: run.error },
  };
}

export const scheduleRoutes = router();

addRoute(scheduleRoutes, "get", "/api/schedules", {
  summary: "List your schedules, or all for an operator",
  responses: { 200: json(scheduleListSchema, "By id") },
  async handler(c) {
    const states = (await directoryOf(c.env).schedules()).filter(({ schedule }) => owns(c.get("caller"), schedule));
    return c.json({ schedules: await Promise.all(states.map((state) => infoOf(c, state))) }, 200);
  },
});

addRoute(scheduleRoutes, "post", "/api/schedules/{id}/run", {
  summary: "Start a schedule's run now, as its identity",
  responses: { 202: json(runSchema, "The stored run") },
  async handler(c) {
    const { config, people } = c.get("deployment");
    const schedule = config.schedules.find(({ id }) => id === c.req.param("id").toLowerCase());
    if (!schedule || !owns(c.get("caller"), schedule))
      throw new SallyportError("not_found", "There is no such schedule.");
    const caller = people.identity(schedule.identity);
    if (!caller) throw new SallyportError("forbidden", "This schedule's identity is disabled.");
    const view = await startScheduledRun({ ...entranceOf(c, "schedule"), caller }, schedule);
    await unlessUpgrading(directoryOf(c.env).noteScheduledRun(schedule.id, view.id));
    await audit(c, c.get("caller"), "schedule.run", schedule.id);
    return c.json(await shownRun(c, view), 202);
  },
});

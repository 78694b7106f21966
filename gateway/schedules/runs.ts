/** The runs that a schedule starts. */
import type { Schedule } from "#protocol/config/schedules.ts";
import { SallyportError } from "#protocol/errors.ts";
import { ADMIN } from "#protocol/policy/caller.ts";
import { submitRun, type Entrance } from "../api/submission.ts";
import type { RunView } from "../conversation/runs/view.ts";
import type { Env } from "../env.ts";
import { conversationOf } from "../objects.ts";

export function startScheduledRun(entrance: Omit<Entrance, "source">, schedule: Schedule): Promise<RunView> {
  const { id, agent, message, session, deliver } = schedule;
  return submitRun({ ...entrance, source: `schedule:${id}` }, { agent, message, session, deliver });
}

/** Nothing, once the run is no longer kept. */
export async function lastRun(env: Env, runId: string | undefined): Promise<RunView | undefined> {
  if (runId === undefined) return undefined;
  return conversationOf(env, runId)
    .read(ADMIN, runId)
    .catch((error: unknown) => {
      if (error instanceof SallyportError) return undefined;
      throw error;
    });
}

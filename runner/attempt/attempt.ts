/**
 * One attempt, from its offer to its last report:
 *
 *   take a container → restore the session → prepare the workspace → run the turn → save → publish → report
 *
 * The session comes before the workspace because its layers hold the commits that are checked out.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, type SallyportError } from "#protocol/errors.ts";
import type { Outcome } from "#protocol/job.ts";
import { checkModel } from "#protocol/policy/models.ts";
import type { AgentContainer } from "../agents/agent-container.ts";
import type { Lease } from "../agents/lease.ts";
import { recall, turnOf } from "../sessions/memory.ts";
import { wordsOf } from "../workspace/pull-request.ts";
import { isStop } from "./context.ts";
import { explain, factsOf, NOTHING, unlessEnded } from "./outcome.ts";
import { rescuePatch } from "./patch.ts";
import { NeedsCleanDisk, prepareWorkspace, type Workspace } from "./stages/prepare-workspace.ts";
import { publish } from "./stages/publish.ts";
import { restoreSession } from "./stages/restore-session.ts";
import { runTurn } from "./stages/run-turn.ts";
import { save } from "./stages/save.ts";
import { takeContainer } from "./stages/take-container.ts";
import type { Started, Supervisor } from "./supervisor.ts";
import { cutReply } from "./transcript.ts";

/** A container is removed and replaced this long after its report. A gateway on this machine needs the CPU for the reply. */
const REPLY_LEAVES_WITHIN_MS = 10;

/** Never rejects, and says whether the gateway has confirmed that the run is over. */
export async function runAttempt(supervisor: Supervisor, lease: Lease): Promise<boolean> {
  try {
    // A job that cannot have a container is never started, and so goes back to the queue.
    await lease.ready;
    const started = await supervisor.start();
    const { job } = started.working;

    const outcome = await runStages(started, lease, supervisor).catch(async (thrown: unknown): Promise<Outcome> => ({
      ...NOTHING,
      error: await explain(thrown, started, lease, supervisor.logger),
    }));
    await started.egress.close();
    // After a success the reply does not wait for the container's removal.
    if (outcome.error) await lease.release();
    const isOver = await supervisor.report(job, {
      ...outcome,
      usage: started.usage(outcome.usage),
      sandbox: factsOf(started, lease),
      repo: lease.container?.blueprint.repo?.repo,
    });
    if (!outcome.error) await sleep(REPLY_LEAVES_WITHIN_MS);
    return isOver;
  } catch (error) {
    supervisor.logger.info(`An offered run was not started: ${messageOf(error)}`);
    return false;
  } finally {
    void lease.release();
    await supervisor.close();
  }
}

async function runStages(started: Started, lease: Lease, { logger }: Supervisor): Promise<Outcome> {
  const { working, saving, egress } = started;
  const { job } = working;
  checkModel(lease.blueprint.agent, job.model);
  const memory = recall(job);

  async function getReady(): Promise<{ container: AgentContainer; workspace?: Workspace }> {
    const taken = await unlessEnded(takeContainer(working, lease, egress, memory), working);
    const { container } = taken;
    await unlessEnded(restoreSession(working, taken, memory), working, container);
    return { container, workspace: await unlessEnded(prepareWorkspace(working, taken, egress), working, container) };
  }
  // The session's disk has left the cache by then, so the second try is on a copy of the prepared workspace.
  const { container, workspace } = await getReady().catch((error: unknown) => {
    if (error instanceof NeedsCleanDisk) return getReady();
    throw error;
  });

  // A command's message may be a script or a query, but a coding agent remembers the checkout as it was.
  if (workspace?.news && "permissions" in lease.blueprint.agent) job.message += `\n\n[Sallyport: ${workspace.news}]`;
  const turn = await runTurn(started, container, memory.resume);
  if (turn.failure && !isStop(turn.failure)) {
    const error = await explain(turn.failure, started, lease, logger);
    const files = workspace && (await rescuePatch(saving, () => lease.replace(container), workspace));
    return { ...NOTHING, ...files, error };
  }

  const words = wordsOf(job, workspace?.draft, turn.text, lease.blueprint.egress.mask);
  const saved = await save(saving, container, workspace, memory, turn, words).catch((error: unknown) => {
    throw turn.failure ?? error;
  });
  // A cancel that came while the turn was being saved is still in time to stop the push.
  const stop = turn.failure ?? (working.signal.aborted ? (working.signal.reason as SallyportError) : undefined);
  const delivered = stop ? undefined : await publish(saving, container, saved.deliverable, words);

  const error = stop && (await explain(stop, started, lease, logger));
  if (job.session) lease.keep({ key: job.session.key, turn: turnOf(job) }, turn.isLive, saved.disk);
  return {
    ...saved.files,
    text: stop ? "" : cutReply(turn.text, job.limits.reply_bytes),
    usage: turn.usage,
    handle: turn.handle,
    session: saved.session(delivered),
    pushed: delivered?.push,
    pull_request: delivered?.pull_request,
    ...(error && { error, kept: true }),
  };
}

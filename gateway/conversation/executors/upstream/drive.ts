/**
 * Moves an upstream's run on: sends it once, observes it, passes on answers, and stops it. The call itself runs
 * beside the effect, so that no alarm waits for a whole run. The effect stays due meanwhile, and so notices a restart.
 */
import type { HttpAgent } from "#protocol/config/http-agent.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import { backoffMs } from "../../../durable/effects.ts";
import { log } from "../../../log.ts";
import { duration } from "../../../text.ts";
import { outcomeOfResult } from "../../../upstreams/files.ts";
import { upstreamFor } from "../../../upstreams/registry.ts";
import { upstreamError } from "../../../upstreams/responses.ts";
import { answersFor } from "../../approvals/store.ts";
import type { Context } from "../../context.ts";
import { appendFromUpstream, failedOutcome } from "../../runs/attempts.ts";
import type { RunRecord, UpstreamState } from "../../runs/record.ts";
import { findRun } from "../../runs/store.ts";
import { callFor, connectionFor, EventBatcher, noteUpstream } from "./call.ts";
import { CONSENT_ID, consentToSend } from "./consent.ts";

const WATCH_MS = 10_000;
const CONTROL_WITHIN_MS = 15_000;
const HANDLE_WITHIN_MS = 2000;

function fail(context: Context, runId: string, error: SallyportError, notice?: string): void {
  const events = notice ? [{ type: "status" as const, message: notice, notice: true }] : [];
  context.transact(() => appendFromUpstream(context, runId, events, failedOutcome(error)));
}

function afterError(context: Context, { id, agent }: RunRecord, error: unknown): void {
  const { handle, failures = 0 } = findRun(context, id)?.attempt?.upstream ?? {};
  if (error instanceof SallyportError) return fail(context, id, error);
  log("warn", "a call to an upstream failed", { run_id: id, error: messageOf(error) });
  if (handle)
    return noteUpstream(context, id, { failures: failures + 1, observeAt: context.now() + backoffMs(failures) });
  fail(
    context,
    id,
    upstreamError(
      `The call to ${agent.id} failed (${messageOf(error)}). It may have arrived, so it is not sent again.`,
    ),
  );
}

async function carry(context: Context, run: RunRecord, agent: HttpAgent): Promise<void> {
  const stop = new AbortController();
  const events = new EventBatcher(context, run.id);
  const upstream = upstreamFor(agent);
  const handle = run.attempt?.upstream?.handle;
  context.calls.set(run.id, stop);
  try {
    const call = callFor(context, run, agent, events, stop.signal);
    noteUpstream(context, run.id, { sent: true });
    const step = (await (handle ? upstream.observe?.(call, handle) : upstream.send(call))) ?? { handle: handle ?? {} };
    events.flush();
    if ("result" in step) {
      const outcome = await outcomeOfResult(context.env.FILES, step.result, run.limits);
      context.transact(() => appendFromUpstream(context, run.id, [], outcome));
    } else {
      const observeAt = step.observeInMs === undefined ? null : context.now() + step.observeInMs;
      noteUpstream(context, run.id, { handle: step.handle, observeAt, failures: 0 });
    }
  } catch (error) {
    events.flush();
    if (!stop.signal.aborted) afterError(context, run, error);
  } finally {
    context.calls.delete(run.id);
    context.transact(() => context.effects.record("drive", run.id));
  }
}

/** Gives a notice if the upstream may still be at work. */
export async function stopUpstream(context: Context, run: RunRecord, agent: HttpAgent): Promise<string | undefined> {
  const upstream = upstreamFor(agent);
  const state = (): UpstreamState => findRun(context, run.id)?.attempt?.upstream ?? {};
  // Work that is on its way can be stopped only by the handle that is about to come back.
  const patience = context.now() + HANDLE_WITHIN_MS;
  while (upstream.cancel && context.calls.has(run.id) && !state().handle && context.now() < patience)
    await scheduler.wait(50);
  context.calls.get(run.id)?.abort();
  const { sent, handle } = state();
  if (!sent) return undefined;
  if (!run.agent.capabilities.includes("cancellation"))
    return `${agent.id} has no way to be told to stop, and may go on.`;
  // Hanging up is how such a kind is stopped.
  if (!upstream.cancel) return undefined;
  if (!handle) return `${agent.id} had not yet confirmed the work. If it has it, it may go on.`;
  try {
    await upstream.cancel(connectionFor(context, run, agent, AbortSignal.timeout(CONTROL_WITHIN_MS)), handle);
    return undefined;
  } catch (error) {
    return `${agent.id} could not be told to stop, and may go on: ${messageOf(error)}`;
  }
}

async function passOnAnswers(context: Context, run: RunRecord, agent: HttpAgent): Promise<void> {
  const { handle, answered = [] } = run.attempt?.upstream ?? {};
  if (!handle) return;
  for (const answer of answersFor(context, run).filter(({ id }) => !answered.includes(id))) {
    await upstreamFor(agent).answer?.(
      connectionFor(context, run, agent, AbortSignal.timeout(CONTROL_WITHIN_MS)),
      handle,
      answer,
    );
    answered.push(answer.id);
    noteUpstream(context, run.id, { answered });
  }
}

function timeoutOf(run: RunRecord): number {
  return run.waitingSince === undefined ? (run.deadline ?? 0) - run.limits.runner_grace_ms : Infinity;
}

export async function driveUpstream(context: Context, runId: string): Promise<number | undefined> {
  const before = findRun(context, runId);
  const agent = before?.agent.upstream;
  if (before?.phase !== "started" || !agent) {
    context.calls.get(runId)?.abort();
    return undefined;
  }
  if (before.cancelledBy !== undefined || context.now() >= timeoutOf(before)) {
    const error = new SallyportError(
      before.cancelledBy === undefined ? "timeout" : "cancelled",
      `${agent.id} did not finish within ${duration(before.agent.timeout_ms)}.`,
    );
    fail(context, runId, error, await stopUpstream(context, before, agent));
    return undefined;
  }
  await passOnAnswers(context, before, agent);

  const run = findRun(context, runId);
  if (run?.phase !== "started") return undefined;
  const { sent, handle, observeAt = 0 } = run.attempt?.upstream ?? {};
  const now = context.now();
  if (!sent && agent.require_approval) {
    const consent = consentToSend(context, run);
    if (consent instanceof SallyportError) fail(context, runId, consent);
    if (consent !== "given") return undefined;
    noteUpstream(context, runId, { answered: [CONSENT_ID] });
  }
  if (!context.calls.has(runId)) {
    if (sent && !handle) {
      fail(
        context,
        runId,
        upstreamError(
          `The gateway restarted during the call to ${agent.id}. It may have arrived, so it is not sent again.`,
        ),
      );
      return undefined;
    }
    const restUntil = Math.min(observeAt ?? Infinity, timeoutOf(run));
    if (restUntil > now) return restUntil === Infinity ? undefined : restUntil;
    void carry(context, run, agent);
  }
  return Math.min(now + WATCH_MS, timeoutOf(run));
}

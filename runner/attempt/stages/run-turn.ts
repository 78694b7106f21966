/** Gives the agent its message and files, and waits for its reply. Afterwards it reaches nobody. */
import { messageOf, SallyportError } from "#protocol/errors.ts";
import { SessionGone, type SessionState, type TurnResult } from "../../adapters/adapter.ts";
import type { AgentContainer } from "../../agents/agent-container.ts";
import { placeInputs } from "../../files/transfers.ts";
import type { ToolRun } from "../../tools/tool.ts";
import { notify } from "../../workspace/shell.ts";
import { turnTimeoutMs, unlessEnded } from "../outcome.ts";
import type { Started } from "../supervisor.ts";

/** A shorter time limit is given as its config has it, in milliseconds. */
const IN_WORDS_FROM_MS = 10_000;
const UNITS = [
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1000],
] as const;

export interface Turn extends TurnResult {
  /** Why it did not finish: it was stopped, or it crashed. `state` is then the last that its adapter knew. */
  failure?: SallyportError;
  /** The container goes on to the session's next turn, with its processes. */
  isLive: boolean;
}

function inWords(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms >= IN_WORDS_FROM_MS && ms % each === 0) ?? [];
  return size
    ? new Intl.NumberFormat("en", { style: "unit", unit, unitDisplay: "long" }).format(ms / size)
    : `${ms} ms`;
}

/** Rejects only if the agent never had its message. */
export async function runTurn(
  { working: context, egress, approvals }: Started,
  container: AgentContainer,
  saved: SessionState | undefined,
): Promise<Turn> {
  const { job, signal, emit } = context;
  const { sandbox, tools, blueprint } = container;
  const { agent, adapter } = blueprint;
  const { mask } = blueprint.egress;
  const model = job.model ?? agent.model;

  context.limit(job.limits.runner_grace_ms, "sandbox_error", "The run's input files did not arrive in time.");
  const files = await unlessEnded(placeInputs(context, sandbox), context, container);

  let state = saved;
  let hasMessage = false;
  async function take(resume: SessionState | undefined): Promise<TurnResult> {
    state = resume;
    const process = await container.launch({ model, resume, step: job.step });
    signal.throwIfAborted();
    hasMessage = true;
    return adapter.turn({
      agent,
      model,
      resume,
      step: job.step,
      files,
      sandbox,
      signal,
      process,
      emit,
      env: container.env,
      mcpServers: tools.mcpServers,
      message: job.message,
      limits: job.limits,
      checkpoint: (known) => (state = known),
      ask: (request) => approvals.ask(request),
    });
  }
  async function takeAfresh(error: unknown): Promise<TurnResult> {
    if (!(error instanceof SessionGone) || !saved || signal.aborted) throw error;
    await container.stopProcesses();
    notify(context, "The agent no longer knows this session, so it started afresh. Its files were kept.");
    return take(undefined);
  }

  const timeoutMs = turnTimeoutMs(blueprint, job);
  context.limit(timeoutMs, "timeout", `The agent did not finish within ${inWords(timeoutMs)}.`);
  const toolRun: ToolRun = (tools.run = { sandbox, emit, mask, transfer: context, repliesSent: 0 });
  try {
    const result = await unlessEnded(take(saved).catch(takeAfresh), context, container);
    const isLive = agent.lifetime === "session" && job.session !== undefined;
    return { ...result, text: mask(toolRun.finalReply ?? result.text), state: result.state ?? state, isLive };
  } catch (error) {
    if (!hasMessage) throw error;
    const failure = error instanceof SallyportError ? error : new SallyportError("sandbox_error", messageOf(error));
    return { failure, text: "", state, isLive: false };
  } finally {
    tools.run = undefined;
    approvals.close();
    await egress.close();
  }
}

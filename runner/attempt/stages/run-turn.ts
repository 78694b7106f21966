/** Gives the agent its message and files, and those that are sent while it works, and waits for its reply. */
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { Usage } from "#protocol/run.ts";
import { type InputFile, SessionGone, type SessionState, type TurnResult } from "../../adapters/adapter.ts";
import type { AgentContainer } from "../../agents/agent-container.ts";
import { placeInputs } from "../../files/transfers.ts";
import type { ToolRun } from "../../tools/tool.ts";
import { notify } from "../../workspace/shell.ts";
import { runLeg } from "../leg.ts";
import { turnTimeoutMs, unlessEnded } from "../outcome.ts";
import type { ReadyMessage } from "../steering.ts";
import type { Started } from "../supervisor.ts";

/** A shorter time limit is given as its config has it, in milliseconds. */
const IN_WORDS_FROM_MS = 10_000;
const UNITS = [
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1000],
] as const;

const INTERRUPTED =
  "You were interrupted so that you could read what follows. Your work so far is kept, but a command that was " +
  "running may not have finished. Go on with your task in the light of it.";

export interface Turn extends TurnResult {
  /** Why it did not finish: it was stopped, or it crashed. `state` is then the last that its adapter knew. */
  failure?: SallyportError;
  /** The container goes on to the session's next turn, with its processes. */
  isLive: boolean;
}

function inWords(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms >= IN_WORDS_FROM_MS && ms % each === 0) ?? [];
  return size ? `${ms / size} ${unit}${ms === size ? "" : "s"}` : `${ms} ms`;
}

/** A leg that was interrupted may have reported nothing. The cost is then unknown, and is left to the broker's count. */
function sumOf(parts: (Usage | undefined)[]): Usage {
  const total = (key: "input_tokens" | "output_tokens" | "cost_usd"): number =>
    parts.reduce((sum, part) => sum + (part?.[key] ?? 0), 0);
  const isPriced = [...parts].every((part) => typeof part?.cost_usd === "number");
  return {
    input_tokens: total("input_tokens"),
    output_tokens: total("output_tokens"),
    cost_usd: isPriced ? total("cost_usd") : null,
  };
}

/** Rejects only if the agent never had its message. Afterwards the agent reaches nobody. */
export async function runTurn(
  { working: context, egress, approvals, steering }: Started,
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
  await unlessEnded(
    steering.open((sent) => placeInputs(context, sandbox, sent)),
    context,
    container,
  );

  const toolRun: ToolRun = {
    sandbox,
    emit,
    mask,
    transfer: context,
    repliesSent: 0,
    question: (question, abandoned) => approvals.question(question, abandoned),
  };
  /** All that people have said in this turn. */
  const said: { text: string; files: InputFile[] }[] = [{ text: job.message, files }];
  /** Those of their messages that are in a prompt which the agent has not yet answered. */
  let inPrompt: ReadyMessage[] = [];
  /** What the agent gave as its final reply, before a message made it go on. */
  const earlierReplies: string[] = [];
  const usageByLeg: (Usage | undefined)[] = [];
  let state = saved;
  let hasMessage = false;

  function onTaken(message: ReadyMessage): void {
    inPrompt = inPrompt.filter((each) => each !== message);
    if (toolRun.finalReply) earlierReplies.push(toolRun.finalReply);
    toolRun.finalReply = undefined;
    steering.acknowledge(message);
  }
  async function take(resume: SessionState | undefined, opening: typeof said): Promise<TurnResult> {
    state = resume;
    const process = await container.launch({ model, resume, step: job.step });
    signal.throwIfAborted();
    hasMessage = true;
    const news = steering.takeReady();
    const prompt = [...opening, ...news];
    said.push(...news);
    inPrompt.push(...news);
    const leg = usageByLeg.length;
    let hasSpoken = false;
    const result = await runLeg(
      adapter,
      {
        agent,
        model,
        resume,
        step: job.step,
        sandbox,
        signal,
        process,
        env: container.env,
        mcpServers: tools.mcpServers,
        message: prompt.map(({ text }) => text).join("\n\n"),
        files: prompt.flatMap((part) => part.files),
        limits: job.limits,
        emit(event) {
          hasSpoken ||= event.type === "text";
          if (event.type === "usage") usageByLeg[leg] = event;
          emit(event.type === "usage" ? { ...event, ...sumOf(usageByLeg) } : event);
        },
        checkpoint: (known) => (state = known),
        ask: (request) => approvals.ask(request),
        question: (question) => approvals.question(question),
      },
      { steering, approvals, inPrompt, onTaken, canResume: () => state !== undefined },
    ).catch(async (error: unknown) => {
      if (!(error instanceof SessionGone) || !resume || signal.aborted) throw error;
      await container.stopProcesses();
      notify(context, "The agent no longer knows this session, so it started afresh. Its files were kept.");
      return take(undefined, said);
    });
    if (result) return result;
    signal.throwIfAborted();
    usageByLeg.length = leg + 1;
    if (hasSpoken) emit({ type: "text", text: "\n\n" });
    return take(state, [{ text: INTERRUPTED, files: [] }]);
  }

  const timeoutMs = turnTimeoutMs(blueprint, job);
  context.limit(timeoutMs, "timeout", `The agent did not finish within ${inWords(timeoutMs)}.`);
  tools.run = toolRun;
  try {
    const result = await unlessEnded(take(saved, said), context, container);
    const isLive = agent.lifetime === "session" && job.session !== undefined;
    const text = [...earlierReplies, toolRun.finalReply ?? result.text].join("\n\n");
    return { ...result, text: mask(text), state: result.state ?? state, isLive };
  } catch (error) {
    if (!hasMessage) throw error;
    const failure = error instanceof SallyportError ? error : new SallyportError("sandbox_error", messageOf(error));
    return { failure, text: "", state, isLive: false };
  } finally {
    tools.run = undefined;
    steering.close();
    approvals.close();
    await egress.close();
  }
}

/** One job in one container, from its input files to its outcome. */
import { once } from "node:events";
import type { Logger } from "pino";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { AgentEvent } from "#protocol/events.ts";
import { type ApprovalAnswer, type Job, type Outcome } from "#protocol/job.ts";
import { checkModel } from "#protocol/policy/models.ts";
import type { SandboxFacts } from "#protocol/receipt.ts";
import { type Usage, usageSchema } from "#protocol/run.ts";
import type { Turn, TurnResult } from "../adapters/adapter.ts";
import type { AgentContainer } from "../agents/agent-container.ts";
import type { Trouble } from "../egress/brokers/trouble.ts";
import type { RunEgress } from "../egress/egress.ts";
import type { Gateway } from "../link/gateway.ts";
import { Continuity } from "../sessions/continuity.ts";
import { outlivesTurn } from "../sessions/live.ts";
import type { ToolRun } from "../tools/tool.ts";
import type { Site } from "../workspace/site.ts";
import { Approvals } from "./approvals.ts";
import { type Collected, collectArtifacts } from "./artifacts.ts";
import { Clock } from "./clock.ts";
import type { Spool } from "./spool.ts";
import { cutReply, Transcript } from "./transcript.ts";
import { placeInputs, type Transfer, Uploads } from "./transfers.ts";

export interface ExecutionContext {
  job: Job;
  container: AgentContainer;
  gateway: Gateway;
  spool: Spool;
  logger: Logger;
  send(this: void, event: AgentEvent): void;
}

const COLLECT_WITHIN_MS = 120_000;

/** Ends that the runner chose. Any other may be the work of the kernel's OOM killer. */
const DELIBERATE = new Set(["cancelled", "timeout", "too_large"]);

/** Ends that a provider's answer can have brought about. */
const OF_THE_PROGRAM = new Set(["upstream_error", "exit_nonzero", "workspace_error", "timeout"]);

type Failure = NonNullable<Outcome["error"]>;

/** The program's own words stay, since it may have failed for a reason of its own. */
function withTrouble(failure: Failure, trouble: Trouble | undefined): Failure {
  if (!trouble || !OF_THE_PROGRAM.has(failure.code)) return failure;
  const message = `${trouble.message} ${failure.message}`;
  if (!trouble.keyRefused) return { ...failure, message, retryable: true };
  return failure.code === "timeout" ? { ...failure, message } : new SallyportError("upstream_error", message).detail;
}

export class Execution {
  readonly #context: ExecutionContext;
  readonly #stopping = new AbortController();
  readonly #clock = new Clock();
  readonly #transcript: Transcript;
  readonly #approvals: Approvals;
  readonly #transfer: Transfer;
  readonly #uploads: Uploads;
  readonly #egress: RunEgress;
  #usage: Usage | undefined;

  constructor(context: ExecutionContext) {
    const { job, gateway, send } = context;
    this.#context = context;
    this.#transcript = new Transcript(job.limits, send, (error) => this.stop(error));
    this.#approvals = new Approvals(send, this.#clock, job.limits.approval_wait_ms + job.limits.runner_grace_ms);
    this.#transfer = { gateway, job, signal: this.#stopping.signal };
    this.#uploads = new Uploads(this.#transfer);
    this.#egress = context.container.openEgress({
      emit: (event) => this.#transcript.emit(event),
      ask: (request) => this.#approvals.ask(request),
    });
  }

  /** The first reason given is the run's error. */
  stop(reason: SallyportError): void {
    this.#stopping.abort(reason);
  }

  answer(answers: ApprovalAnswer[]): void {
    this.#approvals.answer(answers);
  }

  /** Never rejects. After a failure the container is gone; after a success, removing it is left to the caller. */
  async run(): Promise<Outcome> {
    const { job, container } = this.#context;
    const { mask } = container.blueprint.egress;
    try {
      const { result, collected, session } = await this.#unlessStopped(this.#inContainer());
      this.#limit(job.limits.runner_grace_ms, "sandbox_error", "The run's files could not be sent to the gateway.");
      if (collected.artifacts.length > 0 && !outlivesTurn(container, job)) void container.remove();
      return {
        ...(await this.#uploads.finish(collected.rejected)),
        text: cutReply(result.text, job.limits.reply_bytes),
        usage: this.#spent(usageSchema.safeParse(result.usage).data),
        session,
        handle: result.handle,
        sandbox: this.#facts(),
      };
    } catch (thrown) {
      const error = await this.#explain(thrown);
      await container.remove();
      const detail = { ...error, message: mask(error.message).slice(0, 8192) };
      return {
        error: detail,
        text: "",
        artifacts: [],
        rejected_artifacts: [],
        usage: this.#spent(),
        sandbox: this.#facts(),
      };
    } finally {
      this.#clock.clear();
    }
  }

  async #inContainer(): Promise<{ result: TurnResult; collected: Collected; session: Outcome["session"] }> {
    const { job, container, spool } = this.#context;
    const { sandbox, blueprint } = container;
    checkModel(blueprint.agent, job.model);
    const site: Site = {
      container,
      spool,
      transfer: this.#transfer,
      emit: (event) => this.#emit(event),
      limit: (ms, message) => this.#limit(ms, "workspace_error", message),
    };
    const continuity = new Continuity(site);

    this.#limit(job.limits.runner_grace_ms, "sandbox_error", "The run's session was not restored in time.");
    await continuity.restore();
    this.#limit(job.limits.runner_grace_ms, "sandbox_error", "The run's input files did not arrive in time.");
    const result = await this.#converse(site, continuity, await placeInputs(this.#transfer, sandbox));

    this.#limit(COLLECT_WITHIN_MS, "sandbox_error", "The container did not hand over its files in time.");
    const reply = blueprint.egress.mask(result.text);
    let collected = await continuity.capture(reply);
    await this.#shutOut();
    const upload = this.#uploads.add.bind(this.#uploads);
    collected.artifacts.forEach(upload);
    if (blueprint.adapter.artifacts) collected = await collectArtifacts(sandbox, spool, job.limits, collected, upload);
    this.#limit(job.limits.runner_grace_ms, "sandbox_error", "The run's session was not saved in time.");
    const session = await continuity.finish(reply, result.state);
    container.ended.throwIfAborted();
    return { result: { ...result, text: reply }, collected, session };
  }

  async #converse(site: Site, continuity: Continuity, files: Turn<never>["files"]): Promise<TurnResult> {
    const { job, container } = this.#context;
    const { sandbox, tools } = container;
    const { agent, adapter } = container.blueprint;
    const { signal } = this.#stopping;

    signal.throwIfAborted();
    this.#limit(this.#timeoutMs, "timeout", `The agent did not finish within ${this.#timeoutMs} ms.`);
    const toolRun: ToolRun = (tools.run = { ...site, repliesSent: 0 });
    const model = job.model ?? agent.model;
    const result = await continuity.converse(async (resume) =>
      adapter.turn({
        agent,
        model,
        resume,
        step: job.step,
        files,
        sandbox,
        signal,
        env: container.env,
        mcpServers: tools.mcpServers,
        message: job.message,
        limits: job.limits,
        process: await container.launch({ model, resume, step: job.step }),
        emit: site.emit,
        ask: (request) => this.#approvals.ask(request),
      }),
    );

    signal.throwIfAborted();
    tools.run = undefined;
    this.#approvals.close();
    return { ...result, text: toolRun.finalReply ?? result.text };
  }

  /** An adapter is not trusted to return once its container is dead or its time is up. */
  async #unlessStopped<Result>(work: Promise<Result>): Promise<Result> {
    const ended = AbortSignal.any([this.#stopping.signal, this.#context.container.ended]);
    const stopped = async (): Promise<never> => {
      if (!ended.aborted) await once(ended, "abort");
      throw ended.reason;
    };
    try {
      return await Promise.race([work, stopped()]);
    } catch (error) {
      throw ended.aborted ? ended.reason : error;
    } finally {
      await this.#shutOut();
    }
  }

  /** Whatever the agent left running reaches nobody from here on. */
  async #shutOut(): Promise<void> {
    this.#context.container.tools.run = undefined;
    this.#approvals.close();
    await this.#egress.close();
  }

  /** Tokens counted at a broker are preferred to the agent's word. */
  #spent(reported = this.#usage): Usage | undefined {
    const counted = this.#egress.usage();
    return counted ? { ...counted, cost_usd: reported?.cost_usd ?? null } : reported;
  }

  #emit(event: AgentEvent): void {
    if (event.type === "usage") this.#usage = usageSchema.safeParse(event).data;
    this.#transcript.emit(event);
  }

  #limit(ms: number, code: "timeout" | "sandbox_error" | "workspace_error", message: string): void {
    this.#clock.set(ms, () => this.stop(new SallyportError(code, message)));
  }

  async #explain(thrown: unknown): Promise<Failure> {
    const { container, logger } = this.#context;
    const known = thrown instanceof SallyportError;
    if (!known) logger.error({ err: thrown }, "A run failed in a way that the runner did not expect");
    const error = known ? thrown : new SallyportError("sandbox_error", messageOf(thrown));
    this.stop(error);
    if (DELIBERATE.has(error.code) || !(await container.ranOutOfMemory())) {
      return withTrouble(error.detail, this.#egress.trouble());
    }
    const { memory_mb } = container.blueprint.spec.limits;
    return new SallyportError(
      "out_of_memory",
      `The agent used more than its ${memory_mb} MB of memory, files included.`,
    ).detail;
  }

  get #timeoutMs(): number {
    const { job, container } = this.#context;
    return Math.min(container.blueprint.agent.timeout_ms, job.timeout_ms ?? Infinity);
  }

  #facts(): SandboxFacts {
    const { spec, runtime } = this.#context.container.blueprint;
    const limits = { ...spec.limits, timeout_ms: this.#timeoutMs };
    return { image_id: spec.image.id, runtime, limits, ...this.#egress.facts() };
  }
}

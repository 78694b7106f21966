/** One offer, from its start request to its last report. */
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { Logger } from "pino";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { Job } from "#protocol/job.ts";
import type { AgentContainer } from "../agents/agent-container.ts";
import type { Gateway } from "../link/gateway.ts";
import { Reporter } from "../link/reporter.ts";
import type { Lease } from "../sessions/live.ts";
import { Clock } from "./clock.ts";
import { Execution } from "./execution.ts";
import { Spool } from "./spool.ts";

export interface AttemptContext {
  runnerId: string;
  gateway: Gateway;
  spoolDir: string;
  logger: Logger;
}

/** The gateway's deadline must leave room for the clone and for `setup`, which have a time limit each. */
function longestRunMs({ blueprint: { agent } }: AgentContainer): number {
  const { repos = [], setup, setup_timeout_ms = 0 } = agent.workspace ?? {};
  return agent.timeout_ms + [repos[0], setup].filter(Boolean).length * setup_timeout_ms;
}

const START_WITHIN_MS = 5 * 60_000;

/** How long a runner that is stopping still tries to tell the gateway. */
const LAST_WORDS_WITHIN_MS = 5000;

export class Attempt {
  readonly runId: string;
  readonly #offer: string;
  readonly #context: AttemptContext;
  readonly #logger: Logger;
  /** Aborts when the gateway is no longer worth waiting for. */
  readonly #abandoning = new AbortController();
  readonly #patience = new Clock();
  #running: { execution: Execution; reporter: Reporter } | undefined;
  #nudged = false;
  #kept = false;
  #stopped: SallyportError | undefined;

  constructor(context: AttemptContext, runId: string, offer: string) {
    this.runId = runId;
    this.#offer = offer;
    this.#context = context;
    this.#logger = context.logger.child({ run_id: runId });
  }

  /** The gateway may have news of this run. */
  nudge(): void {
    this.#nudged = true;
    this.#running?.reporter.flush();
  }

  stop(reason: SallyportError): void {
    this.#stopped ??= reason;
    this.#running?.execution.stop(reason);
    this.#abandonAfter(LAST_WORDS_WITHIN_MS);
  }

  /**
   * Never rejects, and says whether the gateway has confirmed that the run is over. The container comes first: a job
   * that cannot have one is never started, and so goes back to the queue.
   */
  async run(lease: Lease): Promise<boolean> {
    const { gateway, runnerId, spoolDir } = this.#context;
    const spool = new Spool(join(spoolDir, randomUUID()));
    let container: AgentContainer | undefined;
    try {
      container = await lease.container;
      if (this.#stopped) return false;
      this.#abandonAfter(START_WITHIN_MS);
      const request = { runner_id: runnerId, offer: this.#offer, timeout_ms: longestRunMs(container) };
      const job = await gateway.start(this.runId, request, this.#abandoning.signal);
      if (!this.#stopped) this.#patience.clear();
      container = await lease.confirm(job);
      return await this.#work(job, container, spool, lease);
    } catch (error) {
      this.#logger.info(`An offered run was not started: ${messageOf(error)}`);
      return false;
    } finally {
      this.#patience.clear();
      if (!this.#kept) void container?.remove();
      await spool.clear().catch((error: unknown) => this.#logger.warn(messageOf(error)));
    }
  }

  async #work(job: Job, container: AgentContainer, spool: Spool, lease: Lease): Promise<boolean> {
    const { gateway } = this.#context;
    const logger = this.#logger;
    const reporter = new Reporter({
      send: (report) => gateway.report(job, report, this.#abandoning.signal),
      onDirectives({ next, answers }) {
        execution.answer(answers);
        if (next !== "continue") execution.stop(new SallyportError("cancelled", "The run was cancelled."));
      },
      onFailure(error) {
        logger.warn(`A run can no longer be reported on: ${messageOf(error)}`);
        execution.stop(new SallyportError("cancelled", messageOf(error)));
      },
    });
    const execution = new Execution({ job, container, gateway, spool, logger, send: (event) => reporter.add(event) });
    this.#running = { execution, reporter };
    if (this.#stopped) execution.stop(this.#stopped);
    if (this.#nudged) reporter.flush();

    const outcome = await execution.run();
    // Before the report, since the next turn may be offered before that is answered.
    this.#kept = lease.keep(job, container, outcome);
    // Past this the gateway has ended the attempt by itself.
    if (!this.#stopped) this.#abandonAfter(container.blueprint.agent.timeout_ms + job.limits.runner_grace_ms);
    const finished = await reporter.finish(outcome);
    logger.info({ agent: job.agent, error: outcome.error?.code }, "A run ended");
    return finished;
  }

  #abandonAfter(ms: number): void {
    this.#patience.set(ms, () => this.#abandoning.abort(new Error("the gateway could not be reached in time")));
  }
}

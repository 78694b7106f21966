/**
 * All that reaches into an attempt from outside, and all that it tells the gateway: cancels, answers, messages, time
 * limits and reports. The attempt's own steps are in attempt.ts.
 */
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { Logger } from "pino";
import { capabilitiesOf } from "#protocol/config/kinds.ts";
import type { WorkspaceConfig } from "#protocol/config/workspace.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { AgentEvent } from "#protocol/events.ts";
import type { Job, Outcome } from "#protocol/job.ts";
import type { Usage } from "#protocol/run.ts";
import type { Blueprint } from "../agents/blueprint.ts";
import type { RunEgress } from "../egress/egress.ts";
import { Spool } from "../files/spool.ts";
import type { Gateway } from "../link/gateway.ts";
import { Reporter } from "../link/reporter.ts";
import type { LayerCache } from "../sessions/layer-cache.ts";
import { Approvals } from "./approvals.ts";
import { Clock } from "./clock.ts";
import { type AttemptContext, isStop } from "./context.ts";
import { Spend } from "./spend.ts";
import { TIMED_STEPS as STEPS_TO_TAKE } from "./stages/take-container.ts";
import { Steering } from "./steering.ts";
import { Transcript } from "./transcript.ts";

const START_WITHIN_MS = 5 * 60_000;
/** The gateway ends a cancelled run by itself after 30 s. */
const KEEP_WITHIN_MS = 25_000;
/** How long a runner that is stopping still tries to tell the gateway. */
const LAST_WORDS_WITHIN_MS = 5000;
/** In `setup_timeout_ms`: one each to read a pull request, check out, catch up with it and run `setup`, and two to install. */
const OTHER_STEPS = 6;
/** If `setup` fails on the session's own disk, all is done again on a clean copy. */
const TIMED_STEPS = 2 * (STEPS_TO_TAKE + OTHER_STEPS);

export interface RunnerContext {
  runnerId: string;
  gateway: Gateway;
  spoolDir: string;
  layerCache: LayerCache;
  logger: Logger;
  activeRuns(this: void): number;
}

/** A job that the gateway has let this runner start. */
export interface Started {
  /** For the stages up to the agent's turn. Its signal aborts on a cancel, a time limit or a flood of output. */
  working: AttemptContext;
  /** For the stages after it. Its signal aborts only when the work cannot be saved any more, or is not wanted. */
  saving: AttemptContext;
  egress: RunEgress;
  approvals: Approvals;
  steering: Steering;
  /** What the attempt has spent, given the agent's last word on it. */
  usage(this: void, agentsWord?: Usage): Usage | undefined;
}

/** The gateway's deadline must leave room for the workspace's steps. */
function longestPreparationMs(workspace: WorkspaceConfig | undefined): number {
  if (!workspace) return 0;
  if (workspace.repos.length === 0) return workspace.setup ? workspace.setup_timeout_ms : 0;
  const own = workspace.repos.map((entry) => (typeof entry === "object" && entry.setup_timeout_ms) || 0);
  return TIMED_STEPS * Math.max(workspace.setup_timeout_ms, ...own);
}

export class Supervisor {
  readonly runId: string;
  readonly logger: Logger;
  readonly #offer: string;
  readonly #context: RunnerContext;
  readonly #blueprint: Blueprint;
  readonly #spool: Spool;
  readonly #working = new AbortController();
  readonly #saving = new AbortController();
  /** Aborts when the gateway is no longer worth waiting for. */
  readonly #reporting = new AbortController();
  readonly #stageClock = new Clock();
  readonly #keepClock = new Clock();
  readonly #gatewayClock = new Clock();
  #reporter: Reporter | undefined;
  #nudged = false;
  #isKeeping = false;
  #isShuttingDown = false;

  constructor(context: RunnerContext, runId: string, offer: string, blueprint: Blueprint) {
    this.runId = runId;
    this.logger = context.logger.child({ run_id: runId });
    this.#offer = offer;
    this.#context = context;
    this.#blueprint = blueprint;
    this.#spool = new Spool(join(context.spoolDir, randomUUID()));
  }

  /** The gateway may have news of this run. */
  nudge(): void {
    this.#nudged = true;
    this.#reporter?.flush();
  }

  /** The runner is stopping. */
  shutDown(reason: SallyportError): void {
    this.#isShuttingDown = true;
    this.#stop(reason);
    const savingMs = this.#reporter && !this.#saving.signal.aborted ? KEEP_WITHIN_MS : 0;
    this.#giveUpReportingAfter(savingMs + LAST_WORDS_WITHIN_MS);
  }

  /** Asks the gateway for the job. Rejects if it is not this runner's to start. */
  async start(): Promise<Started> {
    const { gateway, runnerId } = this.#context;
    const { agent } = this.#blueprint;
    this.#working.signal.throwIfAborted();
    this.#giveUpReportingAfter(START_WITHIN_MS);
    const timeout_ms = agent.timeout_ms + longestPreparationMs(agent.workspace);
    // A program with no way of its own to take a message is interrupted, and its session is resumed.
    const steerable = capabilitiesOf(agent).includes("sessions");
    const job = await gateway.start(
      this.runId,
      { runner_id: runnerId, offer: this.#offer, timeout_ms, steerable },
      this.#reporting.signal,
    );
    if (!this.#isShuttingDown) this.#gatewayClock.clear();
    return this.#connect(job);
  }

  /** Says whether the gateway has confirmed that the run is over. */
  async report(job: Job, outcome: Outcome): Promise<boolean> {
    this.#stageClock.clear();
    // Past this the gateway has ended the attempt by itself.
    const patienceMs = this.#blueprint.agent.timeout_ms + job.limits.runner_grace_ms;
    this.#giveUpReportingAfter(this.#isShuttingDown ? LAST_WORDS_WITHIN_MS : patienceMs);
    const finished = (await this.#reporter?.finish(outcome)) ?? false;
    this.logger.info({ agent: job.agent, error: outcome.error?.code }, "A run ended");
    return finished;
  }

  /** Ends whatever a stage has left under way. */
  async close(): Promise<void> {
    this.#abandon(new SallyportError("cancelled", "The run has ended."));
    for (const clock of [this.#stageClock, this.#keepClock, this.#gatewayClock]) clock.clear();
    await this.#spool.clear().catch((error: unknown) => this.logger.warn(messageOf(error)));
  }

  #connect(job: Job): Started {
    const { gateway, layerCache, activeRuns } = this.#context;
    const reporter = new Reporter({
      activeRuns,
      send: (report) => gateway.report(job, report, this.#reporting.signal),
      onDirectives: (directives) => {
        const { next, messages = [] } = directives;
        const cancelled = new SallyportError("cancelled", "The run was cancelled.");
        approvals.answer(directives);
        if (next === "continue") steering.receive(messages);
        if (next === "cancel") this.#stop(cancelled);
        if (next === "over") this.#abandon(cancelled);
      },
      onFailure: (error) => {
        this.logger.warn(`A run can no longer be reported on: ${messageOf(error)}`);
        this.#abandon(new SallyportError("cancelled", messageOf(error)));
      },
    });
    const send = (event: AgentEvent): void => reporter.add(event);
    const transcript = new Transcript(job.limits, send, (error) => this.#stop(error));
    const approvals = new Approvals({ job, send, clock: this.#stageClock, mask: this.#blueprint.egress.mask });
    const steering = new Steering(send, approvals);
    const spend = new Spend(job, this.#blueprint.agent.model, { send, stop: (error) => this.#stop(error) });
    const emit = (event: AgentEvent): void => transcript.emit(event.type === "usage" ? spend.hear(event) : event);
    const contextFor = ({ signal }: AbortController, onLimit: (error: SallyportError) => void): AttemptContext => ({
      job,
      gateway,
      signal,
      emit,
      spool: this.#spool,
      layerCache,
      limit: (ms, code, message) =>
        signal.aborted || this.#stageClock.set(ms, () => onLimit(new SallyportError(code, message))),
    });
    this.#reporter = reporter;
    if (this.#nudged) reporter.flush();
    return {
      working: contextFor(this.#working, (error) => this.#stop(error)),
      saving: contextFor(this.#saving, (error) => this.#abandon(error)),
      egress: this.#blueprint.egress.open({ emit, ask: (request) => approvals.ask(request), tally: spend.tally }),
      approvals,
      steering,
      usage: (agentsWord) => spend.total(agentsWord),
    };
  }

  /** The first reason given is the run's error. */
  #stop(reason: SallyportError): void {
    this.#working.abort(reason);
    if (!isStop(reason) || this.#isKeeping) return;
    if (this.#blueprint.agent.on_stop === "discard") return this.#saving.abort(reason);
    if (reason.code !== "cancelled") return;
    this.#isKeeping = true;
    this.#keepClock.set(KEEP_WITHIN_MS, () => this.#saving.abort(reason));
  }

  #abandon(reason: SallyportError): void {
    this.#working.abort(reason);
    this.#saving.abort(reason);
  }

  #giveUpReportingAfter(ms: number): void {
    this.#gatewayClock.set(ms, () => this.#reporting.abort(new Error("the gateway could not be reached in time")));
  }
}

import { DurableObject } from "cloudflare:workers";
import type { Approval, Decision } from "#protocol/approval.ts";
import type { DelegationRequest } from "#protocol/delegation.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { AgentEvent } from "#protocol/events.ts";
import type { Directives, Report, StartRequest } from "#protocol/job.ts";
import type { Receipt } from "#protocol/receipt.ts";
import type { Asked } from "#protocol/run.ts";
import type { StoredFile } from "../artifacts/keys.ts";
import { currentDeployment } from "../directory/deployment.ts";
import { settle, type Settled } from "../durable/rpc.ts";
import { Store } from "../durable/store.ts";
import type { Env } from "../env.ts";
import { ADMIN, mayApprove, ownsRun, type Caller } from "#protocol/policy/caller.ts";
import type { ChatDestination } from "../policy/destinations.ts";
import { answerApproval } from "./approvals/approvals.ts";
import { approvalsOf, shownApproval } from "./approvals/store.ts";
import type { Context, EffectKind } from "./context.ts";
import { childOf } from "./delegation/children.ts";
import { delegate } from "./delegation/delegate.ts";
import { mayErase } from "./erasure.ts";
import { Switchboard } from "./executors/upstream/switchboard.ts";
import { waitingRun, type WaitingRun } from "./executors/upstream/waiting.ts";
import { effectHandlers } from "./handlers.ts";
import type { Arrival } from "./inbox/chat-turn.ts";
import { receive, tellOnce } from "./inbox/receive.ts";
import { submit, type Submission } from "./inbox/submit.ts";
import { takeBounce } from "./outbox/bounces.ts";
import { replayFailure } from "./outbox/failures.ts";
import type { Author } from "./outbox/letters.ts";
import {
  appendFromUpstream,
  type StoredOutcome,
  readableBy,
  type Readable,
  reviewRun,
  startAttempt,
  takeReport,
  type Standing,
  type StartedJob,
} from "./runs/attempts.ts";
import { recordFinished, type FinishedRun } from "./runs/afterwards.ts";
import { Followers, type Listener } from "./runs/followers.ts";
import { cancelRun } from "./runs/lifecycle.ts";
import { takeRunnerNews, type RunnerNews } from "./runs/runner-news.ts";
import { findRun, noSuchRun, ownRun, textOf } from "./runs/store.ts";
import { receiptOf, viewOf, type RunView } from "./runs/view.ts";
import { CONVERSATION_MIGRATIONS } from "./schema.ts";

/** One audience's turns, runs and replies. The class only opens transactions and dispatches. */
export class Conversation extends DurableObject<Env> {
  readonly #followers = new Followers();
  readonly #store: Store<EffectKind> = Store.of(
    this.ctx.storage,
    CONVERSATION_MIGRATIONS,
    effectHandlers(() => this.#context),
  );
  readonly #context: Context = {
    env: this.env,
    db: this.#store.db,
    effects: this.#store.effects,
    calls: new Map(),
    switchboard: new Switchboard(),
    deployment: () => currentDeployment(this.env),
    now: () => this.#store.now(),
    transact: (work) => this.#store.transact(work),
    changed: (runId) => this.#followers.wake(runId),
  };

  receive(arrival: Arrival): Settled<void> {
    return settle(async () => {
      const deployment = await currentDeployment(this.env, arrival.revision);
      this.#store.transact(() => receive(this.#context, deployment, arrival));
    });
  }

  tell(author: Author, chat: ChatDestination, key: string, markdown: string): Settled<boolean> {
    return settle(() => this.#store.transact(() => tellOnce(this.#context, author, chat, key, markdown)));
  }

  submit(submission: Submission): Settled<RunView> {
    return settle(() => {
      const run = this.#store.transact(() => submit(this.#context, submission));
      return viewOf(run, textOf(this.#context, run.id, "reply"));
    });
  }

  read(caller: Caller, runId: string): Settled<RunView> {
    return settle(() => this.#view(caller, runId));
  }

  /** The run with the message that it answers. */
  exchange(caller: Caller, runId: string): Settled<{ run: RunView; message: string }> {
    return settle(() => ({ run: this.#view(caller, runId), message: textOf(this.#context, runId, "message") }));
  }

  asked(caller: Caller, runId: string): Settled<Omit<Asked, "files"> & { files: StoredFile[] }> {
    return settle(() => {
      const { agent, source, model, workspace, files } = ownRun(this.#existing(), caller, runId);
      return { agent: agent.id, source, message: textOf(this.#context, runId, "message"), model, workspace, files };
    });
  }

  /** Gives the run as it is when following stops. */
  follow(caller: Caller, runId: string, after: number, listener: Listener): Settled<RunView> {
    return settle(async () => {
      ownRun(this.#existing(), caller, runId);
      await this.#followers.follow(this.#context, runId, after, listener);
      return this.#view(caller, runId);
    });
  }

  cancel(caller: Caller, runId: string): Settled<RunView> {
    return this.#change((context) => {
      cancelRun(context, ownRun(context, caller, runId), caller.id);
      return this.#view(caller, runId);
    });
  }

  answer(caller: Caller, runId: string, code: string, decision: Decision): Settled<Approval> {
    return this.#change((context) => {
      const run = findRun(context, runId);
      if (!run || !(ownsRun(caller, run.identity, run.agent.id) || mayApprove(caller, run.identity, run.agent)))
        throw noSuchRun();
      return shownApproval(answerApproval(context, caller, run, code, decision));
    });
  }

  receipt(caller: Caller, runId: string): Settled<Receipt> {
    return settle(() => {
      const run = ownRun(this.#existing(), caller, runId);
      if (run.phase !== "ended") throw new SallyportError("conflict", "A run has a receipt once it has ended.");
      return receiptOf(run, approvalsOf(this.#context, run).map(shownApproval));
    });
  }

  bounce(channel: string, key: string, reason: string): Settled<void> {
    return this.#change((context) => takeBounce(context, channel, key, reason));
  }

  replay(deliveryId: string): Settled<void> {
    return this.#change((context) => replayFailure(context, deliveryId));
  }

  start(runId: string, request: StartRequest, onlyPool: string | undefined): Settled<StartedJob> {
    return this.#change((context) => {
      if (onlyPool !== undefined && findRun(context, runId)?.agent.pool !== onlyPool) throw noSuchRun();
      return startAttempt(context, runId, request);
    });
  }

  report(runId: string, attempt: number, report: Report): Settled<Directives> {
    return this.#change((context) => takeReport(context, runId, attempt, report));
  }

  /** It refuses once the attempt is over. */
  readable(runId: string, attempt: number): Settled<Readable> {
    return settle(() => readableBy(this.#existing(), runId, attempt));
  }

  delegate(runId: string, attempt: number, request: DelegationRequest): Settled<RunView> {
    return settle(async () => this.#view(ADMIN, await delegate(this.#existing(), runId, attempt, request)));
  }

  /** A run that this attempt delegated. Waiting lasts until the child ends or says anything, or for a few seconds. */
  child(runId: string, attempt: number, childId: string, first?: "wait" | "cancel"): Settled<RunView> {
    return settle(async () => {
      const context = this.#existing();
      const child = childOf(context, runId, attempt, childId);
      if (first === "cancel") context.transact(() => cancelRun(context, child, child.identity));
      if (first === "wait") {
        await this.#followers.follow(context, childId, child.transcript.events, () => Promise.resolve(false));
      }
      return this.#view(ADMIN, childId);
    });
  }

  review(runId: string, disownedOffer: string | undefined): Settled<Standing> {
    if (!this.#store.exists) return settle((): Standing => ({ phase: "ended" }));
    return this.#change((context) => reviewRun(context, runId, disownedOffer));
  }

  hear(runId: string, news: RunnerNews): Settled<void> {
    return this.#change((context) => takeRunnerNews(context, runId, news));
  }

  /** Nothing, unless the run waits for an upstream. A session's key stands for its run, if just one was sent. */
  upstreamRun(id: string): Settled<WaitingRun | undefined> {
    return settle(() => (this.#store.exists ? waitingRun(this.#existing(), id) : undefined));
  }

  appendFromUpstream(runId: string, events: AgentEvent[], outcome: StoredOutcome | undefined): Settled<void> {
    return this.#change((context) => appendFromUpstream(context, runId, events, outcome));
  }

  recordFinished(runs: FinishedRun[]): Settled<void> {
    return settle(() => this.#store.transact(() => runs.forEach((run) => recordFinished(this.#context, run))));
  }

  override fetch(request: Request): Promise<Response> {
    return this.#context.switchboard.serve(this.env, request);
  }

  override alarm(): void {
    this.#store.onAlarm(() => {
      if (!mayErase(this.#store.db)) return false;
      void this.ctx.storage.deleteAll();
      return true;
    });
  }

  /** A made-up id must not create a database. */
  #existing(): Context {
    if (!this.#store.exists) throw noSuchRun();
    this.#store.open();
    return this.#context;
  }

  #change<Value>(work: (context: Context) => Value): Settled<Value> {
    return settle(() => this.#existing().transact(() => work(this.#context)));
  }

  #view(caller: Caller, runId: string): RunView {
    return viewOf(ownRun(this.#existing(), caller, runId), textOf(this.#context, runId, "reply"));
  }
}

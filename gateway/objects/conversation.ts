import { DurableObject } from "cloudflare:workers";
import type { Approval, ApprovalStanding, Decision } from "#protocol/approval.ts";
import type { ConversationMessage, Stopped, Undone } from "#protocol/conversation.ts";
import type { DelegationRequest } from "#protocol/delegation.ts";
import type { Undelivered } from "#protocol/delivery.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { AgentEvent, EventOf } from "#protocol/events.ts";
import type { Directives, Report, StartRequest } from "#protocol/job.ts";
import { ADMIN, ownsRun, type Caller } from "#protocol/policy/caller.ts";
import type { Receipt } from "#protocol/receipt.ts";
import type { Asked } from "#protocol/run.ts";
import type { Pace } from "../channels/channel.ts";
import { answerApproval, hasSay, readApproval } from "../conversation/approvals/approvals.ts";
import { answerQuestion } from "../conversation/approvals/questions.ts";
import { approvalsOf, questionEvent, shownApproval } from "../conversation/approvals/store.ts";
import { addresseeIn, patchIn, stopIn, undoIn } from "../conversation/continuing/actions.ts";
import { describeConversation, type ConversationView } from "../conversation/continuing/describe.ts";
import { noSuchConversation, type ConversationRequest } from "../conversation/continuing/access.ts";
import { childOf, delegate } from "../conversation/delegation.ts";
import { mayErase } from "../conversation/erasure.ts";
import type { ChatMessage } from "../conversation/inbox/chat-turn.ts";
import { opensConversation, overhear, type PlainReply } from "../conversation/inbox/plain-replies.ts";
import { receive, tellOnce } from "../conversation/inbox/receive.ts";
import {
  accept,
  addresseeOf,
  recordAnswered,
  type Addressee,
  type AnsweredRun,
  type Submission,
} from "../conversation/inbox/submit.ts";
import { runDetails } from "../conversation/ledger-feed.ts";
import { replayFailure, takeLateFailure } from "../conversation/outbox/failures.ts";
import { Pacer, type PacerHost } from "../conversation/outbox/pacer.ts";
import type { Author } from "../conversation/outbox/queue.ts";
import { postTestMessage, testMessageState, type TestMessageState } from "../conversation/outbox/test-message.ts";
import { applyRemedy, describeUndelivered, noSuchMessage, type Remedy } from "../conversation/outbox/undelivered.ts";
import { followPull, takePullEvent, type IncomingEvent } from "../conversation/pulls/intake.ts";
import { dropFollowUps, sessionStanding, type Peer, type SessionStanding } from "../conversation/pulls/opener.ts";
import type { OpenedPull } from "../conversation/pulls/store.ts";
import { advance, advanceById } from "../conversation/runs/advance.ts";
import {
  readableBy,
  reviewRun,
  startAttempt,
  takeReport,
  type Readable,
  type StartedJob,
} from "../conversation/runs/attempts.ts";
import { isJoining, runTaking } from "../conversation/runs/joining.ts";
import { staysWithin } from "../conversation/runs/rules.ts";
import { findRun, noSuchRun, ownRun, readableRun, textOf } from "../conversation/runs/store.ts";
import { follow, receiptOf, viewOf, type Listener } from "../conversation/runs/view.ts";
import { CONVERSATION_MIGRATIONS, type ConversationStore } from "../conversation/schema.ts";
import { currentDeployment } from "../directory/deployment.ts";
import { MixedBuilds } from "../durable/builds.ts";
import { settle, type Settled } from "../durable/rpc.ts";
import { Store } from "../durable/store.ts";
import type { Env } from "../env.ts";
import { appendFromUpstream, type UpstreamHost } from "../executors/upstream/call.ts";
import { waitingRun, type WaitingRun } from "../executors/upstream/executor.ts";
import { RelayConnections } from "../executors/upstream/relay-connections.ts";
import type { RunSource } from "../ledger/backfill.ts";
import type { PageRequest } from "../ledger/page.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { ChatDestination } from "../model/destination.ts";
import type { StoredFile } from "../model/file.ts";
import type { RunnerNews, RunView, Standing, StoredOutcome } from "../model/run.ts";
import type { RunOwner } from "../pool/pool.ts";
import { effectHandlers } from "./effects.ts";

/** A caller of the API, with the revision of the directory by which they were identified. */
export interface ApiCaller extends Pick<ConversationRequest, "caller" | "origin"> {
  revision: number;
}

/** One audience's turns, runs and replies. The class only opens transactions and dispatches. */
export class Conversation extends DurableObject<Env> implements RunOwner, Peer, PacerHost, RunSource {
  readonly #store: ConversationStore = Store.of(
    this.ctx.storage,
    CONVERSATION_MIGRATIONS,
    effectHandlers(
      () => this.#host,
      () => currentDeployment(this.env),
    ),
  );
  readonly #host: UpstreamHost = {
    store: this.#store,
    env: this.env,
    calls: new Map(),
    relays: new RelayConnections(),
  };
  readonly #pacer = new Pacer();

  receive(incoming: ChatMessage): Settled<void> {
    return settle(async () => {
      const deployment = await currentDeployment(this.env, incoming.revision);
      this.#store.transact(() => receive(this.#store, deployment, incoming));
    });
  }

  /** Whether anything is stored here. Asking stores nothing. */
  isInUse(): Settled<boolean> {
    return settle(() => this.#store.exists);
  }

  /** Gives whether the reply counts as a message. A thread where no agent has worked gets no database. */
  overhear(reply: PlainReply): Settled<boolean> {
    if (!this.#store.exists) return settle(() => opensConversation(reply.message));
    return this.#change((store) => overhear(store, reply));
  }

  tell(author: Author, chat: ChatDestination, key: string, markdown: string): Settled<boolean> {
    return settle(() => this.#store.transact(() => tellOnce(this.#store, author, chat, key, markdown)));
  }

  postTestMessage(author: Author, chat: ChatDestination): Settled<string> {
    return settle(() => this.#store.transact(() => postTestMessage(this.#store, author, chat)));
  }

  testMessageState(id: string): Settled<TestMessageState> {
    return settle(() => testMessageState(this.#store, id));
  }

  /** Gives the run, and the keys of the files that it was given. */
  accept(submission: Submission): Settled<{ view: RunView; fileKeys: string[] }> {
    return settle(async () => {
      const run = await accept(this.#store, ledgerOf(this.env), submission);
      return { view: viewOf(run, textOf(this.#store.db, run.id, "reply")), fileKeys: run.files.map(({ key }) => key) };
    });
  }

  read(caller: Caller, runId: string): Settled<RunView> {
    return settle(() => this.#view(caller, runId));
  }

  /** The run with the message that it answers. */
  exchange(caller: Caller, runId: string): Settled<{ run: RunView; message: string }> {
    return settle(() => ({ run: this.#view(caller, runId), message: textOf(this.#store.db, runId, "message") }));
  }

  asked(caller: Caller, runId: string): Settled<Omit<Asked, "files"> & { files: StoredFile[] }> {
    return settle(() => {
      const { turn, workspace, files } = readableRun(this.#existing().db, caller, runId);
      const message = textOf(this.#store.db, runId, "message");
      return { agent: turn.agent.id, source: turn.source, message, model: turn.model, workspace, files };
    });
  }

  /** Gives the run as it is when following stops. */
  follow(caller: Caller, runId: string, after: number, listener: Listener): Settled<RunView> {
    return settle(async () => {
      readableRun(this.#existing().db, caller, runId);
      await follow(this.#store, runId, after, listener);
      return this.#view(caller, runId);
    });
  }

  cancel(caller: Caller, runId: string): Settled<RunView> {
    return this.#change((store) => {
      advance(store, ownRun(store.db, caller, runId), { type: "stop", by: caller.id });
      return this.#view(caller, runId);
    });
  }

  approval(caller: Caller, runId: string, code: string): Settled<ApprovalStanding> {
    return settle(() => readApproval(this.#existing().db, caller, runId, code));
  }

  answer(caller: Caller, runId: string, code: string, decision: Decision): Settled<Approval> {
    return this.#change((store) => {
      const run = findRun(store.db, runId);
      if (!run) throw noSuchRun();
      const { identity, agent } = run.turn;
      if (!ownsRun(caller, identity, agent.id) && !hasSay(store.db, caller, run)) throw noSuchRun();
      return shownApproval(answerApproval(store, caller, run, code, decision));
    });
  }

  /** Answers an agent's question. */
  reply(caller: Caller, runId: string, code: string, answer: string): Settled<EventOf<"question">> {
    return this.#change((store) => {
      const run = ownRun(store.db, caller, runId);
      if (run.turn.agent.delegate && !staysWithin(run, caller.agents))
        throw new SallyportError("forbidden", "This run may delegate to agents that your token does not reach.");
      return questionEvent(answerQuestion(store, run, code, { by: caller.id, byName: caller.name, answer }));
    });
  }

  /** What a message to this run is admitted with. */
  addressee(caller: Caller, runId: string): Settled<Addressee> {
    return settle(() => addresseeOf(caller, ownRun(this.#existing().db, caller, runId)));
  }

  describe(from: ApiCaller, page: PageRequest): Settled<ConversationView> {
    return this.#onRequest(from, (request) => describeConversation(request, page));
  }

  /** What a message to the conversation itself is admitted with. */
  nextAddressee(from: ApiCaller, wishes: Pick<ConversationMessage, "agent" | "queue">): Settled<Addressee> {
    return this.#onRequest(from, (request) => addresseeIn(request, wishes));
  }

  /** The run that a message has joined, or is on its way to. */
  runTaking(messageId: string): Settled<string | undefined> {
    return settle(() => runTaking(this.#existing().db, messageId));
  }

  stopTurn(from: ApiCaller, runId: string | undefined): Settled<Stopped> {
    return this.#onRequest(from, (request) => stopIn(request, runId));
  }

  undoTurn(from: ApiCaller, runId: string | undefined): Settled<Undone> {
    return this.#onRequest(from, (request) => undoIn(request, runId));
  }

  /** Where the session's patch is stored, if it has changes. */
  patchKey(from: ApiCaller): Settled<string | undefined> {
    return this.#onRequest(from, patchIn);
  }

  runDetails(ids: string[]): ReturnType<RunSource["runDetails"]> {
    return settle(() => (this.#store.exists ? runDetails(this.#existing().db, ids) : []));
  }

  /** Whether a message has joined this run, or is on its way to it. */
  joins(messageId: string, runId: string): Settled<boolean> {
    return settle(() => {
      const { db } = this.#existing();
      const [message, run] = [findRun(db, messageId), findRun(db, runId)];
      return Boolean(message && run && isJoining(db, run, message));
    });
  }

  receipt(caller: Caller, runId: string): Settled<Receipt> {
    return settle(() => {
      const run = readableRun(this.#existing().db, caller, runId);
      if (run.phase !== "ended") throw new SallyportError("conflict", "A run has a receipt once it has ended.");
      return receiptOf(run, approvalsOf(this.#store.db, run).map(shownApproval));
    });
  }

  /** Takes a platform's report that a part which it had accepted did not arrive. Released Workers call it by this name. */
  bounce(channel: string, key: string, reason: string): Settled<void> {
    return this.#change((store) => takeLateFailure(store, channel, key, reason));
  }

  replay(deliveryId: string): Settled<void> {
    return this.#change((store) => replayFailure(store, deliveryId));
  }

  undelivered(ids: string[]): Settled<Undelivered[]> {
    return settle(() => (this.#store.exists ? describeUndelivered(this.#existing(), ids) : []));
  }

  remedy(messageId: string, remedy: Remedy): Settled<void> {
    if (!this.#store.exists) return settle(() => Promise.reject(noSuchMessage()));
    return this.#change((store) => applyRemedy(store, messageId, remedy));
  }

  start(runId: string, request: StartRequest, onlyPool: string | undefined): Settled<StartedJob> {
    return this.#change((store) => {
      if (onlyPool !== undefined && findRun(store.db, runId)?.turn.agent.pool !== onlyPool) throw noSuchRun();
      return startAttempt(store, runId, request);
    });
  }

  report(runId: string, attempt: number, report: Report): Settled<Directives> {
    return this.#change((store) => takeReport(store, runId, attempt, report));
  }

  /** It refuses once the attempt is over. */
  readable(runId: string, attempt: number): Settled<Readable> {
    return settle(() => readableBy(this.#existing().db, runId, attempt));
  }

  delegate(runId: string, attempt: number, request: DelegationRequest): Settled<RunView> {
    return settle(async () => {
      const deployment = await currentDeployment(this.env);
      const childId = await delegate(this.#existing(), ledgerOf(this.env), deployment, { ...request, runId, attempt });
      return this.#view(ADMIN, childId);
    });
  }

  /** A run that this attempt delegated. Waiting lasts until the child ends or says anything, or for a few seconds. */
  child(runId: string, attempt: number, childId: string, first?: "wait" | "cancel"): Settled<RunView> {
    return settle(async () => {
      const store = this.#existing();
      const child = childOf(store.db, runId, attempt, childId);
      if (first === "cancel") store.transact(() => advance(store, child, { type: "stop", by: child.turn.identity }));
      if (first === "wait") {
        await follow(store, childId, child.transcript.events, () => Promise.resolve(false));
      }
      return this.#view(ADMIN, childId);
    });
  }

  review(runId: string, disownedOffer: string | undefined): Settled<Standing> {
    if (!this.#store.exists) return settle((): Standing => ({ phase: "ended" }));
    return this.#change((store) => reviewRun(store, runId, disownedOffer));
  }

  hear(runId: string, news: RunnerNews): Settled<void> {
    return this.#change((store) => void advanceById(store, runId, { type: "runner_news", news }));
  }

  /** Nothing, unless the run waits for an upstream. A session's key stands for its run, if just one was sent. */
  upstreamRun(id: string): Settled<WaitingRun | undefined> {
    return settle(() => (this.#store.exists ? waitingRun(this.#existing().db, id) : undefined));
  }

  appendFromUpstream(runId: string, events: AgentEvent[], outcome: StoredOutcome | undefined): Settled<void> {
    return this.#change((store) => appendFromUpstream(store, runId, events, outcome));
  }

  /** A Worker of any build may call this. Its runs are stored as they come, so it says which format they are in. */
  recordAnswered(runs: AnsweredRun[], format: number): Settled<void> {
    if (format !== CONVERSATION_MIGRATIONS.length) throw new MixedBuilds();
    return settle(() => this.#store.transact(() => recordAnswered(this.#store, runs)));
  }

  /** Called on a repository's object, as is `takePullEvent`. */
  followPull(pull: OpenedPull, opened: boolean, until: number): Settled<void> {
    if (!opened && !this.#store.exists) return settle(() => undefined);
    return settle(() => this.#store.transact(() => followPull(this.#store, pull, opened, until)));
  }

  takePullEvent(incoming: IncomingEvent): Settled<boolean> {
    return settle(async () => {
      const deployment = await currentDeployment(this.env, incoming.revision);
      return this.#store.transact(() => takePullEvent(this.#store, deployment, incoming));
    });
  }

  sessionStanding(key: string): Settled<SessionStanding | undefined> {
    return settle(() => (this.#store.exists ? sessionStanding(this.#existing(), key) : undefined));
  }

  dropFollowUps(pull: ChatDestination, why: string): Settled<void> {
    return this.#store.exists ? this.#change((store) => dropFollowUps(store, pull, why)) : settle(() => undefined);
  }

  takeTurn(chat: string, pace: Pace): Settled<number> {
    return settle(() => this.#pacer.takeTurn(chat, pace, Date.now()));
  }

  override fetch(request: Request): Promise<Response> {
    return this.#host.relays.serve(this.env, request);
  }

  override alarm(): void {
    this.#store.onAlarm(() => {
      if (!mayErase(this.#store.db)) return false;
      void this.ctx.storage.deleteAll();
      return true;
    });
  }

  /** A made-up id must not create a database. */
  #existing(): ConversationStore {
    if (!this.#store.exists) throw noSuchRun();
    return this.#store.open();
  }

  #onRequest<Value>(
    { caller, revision, origin }: ApiCaller,
    work: (request: ConversationRequest) => Promise<Value>,
  ): Settled<Value> {
    return settle(async () => {
      const deployment = await currentDeployment(this.env, revision);
      if (!this.#store.exists) throw noSuchConversation();
      return work({ store: this.#store.open(), env: this.env, deployment, caller, origin });
    });
  }

  #change<Value>(work: (store: ConversationStore) => Value): Settled<Value> {
    return settle(() => this.#existing().transact(() => work(this.#store)));
  }

  #view(caller: Caller, runId: string): RunView {
    return viewOf(readableRun(this.#existing().db, caller, runId), textOf(this.#store.db, runId, "reply"));
  }
}

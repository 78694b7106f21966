/** Matches jobs with runners. It only proposes: whenever it is in doubt about a job, it asks the job's conversation. */
import { PING_EVERY_MS, type RunnerMessage } from "#protocol/link.ts";
import { randomHex } from "../crypto.ts";
import type { Store } from "../durable/store.ts";
import type { Standing } from "../model/run.ts";
import type { Member } from "./fleet.ts";
import { Loads } from "./loads.ts";
import {
  addJob,
  addOfferedJob,
  findJob,
  giveJob,
  jobsOf,
  markDisowned,
  nextJobFor,
  queuedDepths,
  removeJob,
  requeueJob,
  unmarkUnserved,
  type PoolJob,
  type Ticket,
} from "./queue.ts";
import { callRoll, RETURN_WITHIN_MS, type PoolEffect, type Runners } from "./roll-call.ts";

const OFFER_MS = 30_000;
/** Keeps a runner that declines every offer from being asked in a tight loop. */
const DECLINED_MS = 500;

type Wanted = Pick<PoolJob, "run_id" | "agent" | "session" | "depth">;

/** A runner with a free slot, and the agents that it would run there. */
interface Candidate extends Pick<Member, "id" | "sessions" | "warm"> {
  free: number;
  agents: string[];
}

/** 2 for the runner with the session's live container, 1 for one with a warm container, and 0 for the rest. */
function nearness({ agent, session }: Wanted, { sessions, warm }: Candidate): number {
  if (session !== null && sessions.includes(session)) return 2;
  return (warm[agent] ?? 0) > 0 ? 1 : 0;
}

/** The nearest runner, and among equals the least busy. */
function bestFor(job: Wanted, runners: Candidate[]): Candidate | undefined {
  return runners
    .filter(({ agents, free }) => free > 0 && agents.includes(job.agent))
    .sort((a, b) => nearness(job, b) - nearness(job, a) || b.free - a.free)[0];
}

export class Dispatcher {
  readonly loads: Loads;
  readonly #store: Store<PoolEffect>;
  readonly #fleet: Runners;

  constructor(store: Store<PoolEffect>, fleet: Runners) {
    this.loads = new Loads(store.db);
    this.#store = store;
    this.#fleet = fleet;
  }

  /** The way in for every change, since any may free a slot or bring a job. */
  change<Value>(work: () => Value): Value {
    try {
      return this.#store.transact(() => {
        const value = work();
        for (const depth of queuedDepths(this.#store.db)) this.#offerAt(depth);
        return value;
      });
    } catch (error) {
      this.loads.forgetAll();
      throw error;
    }
  }

  /** Whether a runner that would take the agent's work, at this depth of delegation, is there, busy or not. */
  serves(agent: string, depth = 0): boolean {
    return this.#fleet.members.values().some((member) => this.#agentsOf(member, depth).includes(agent));
  }

  /** A draining runner takes only what one of its own jobs may have delegated, and no online runner could take. */
  #agentsOf(member: Member, depth: number): string[] {
    const now = this.#store.now();
    if (member.presence.state !== "draining") return this.#fleet.readyAgents(member, now);
    if (depth === 0 || this.loads.of(member.id, depth - 1) === 0) return [];
    return this.#fleet.readyAgents(member, now, "draining").filter((agent) => !this.serves(agent));
  }

  /** Gives whether the agent is served. If not, the conversation tells the sender. */
  enqueue(ticket: Ticket): boolean {
    const { db } = this.#store;
    const served = this.serves(ticket.agent, ticket.depth);
    const earlier = findJob(db, ticket.runId);
    if (!earlier && served && this.#offersAtOnce(ticket)) return true;
    this.change(() => {
      if ((earlier?.attempt ?? 0) >= ticket.attempt) return;
      addJob(db, ticket, this.#store.now());
      this.loads.forget(earlier?.runner);
      if (served) unmarkUnserved(db, ticket.depth ?? 0, ticket.agent);
    });
    if (this.#fleet.members.size > 0 && findJob(db, ticket.runId)?.runner === null) {
      this.#store.transact(() => this.#watch());
    }
    return served;
  }

  /**
   * While nothing waits, a job that finds a free slot never enters the queue, which spares half of its writes. Its offer
   * leaves before the transaction, which would hold it until the commit. If that commit is lost, the conversation enqueues
   * the job again, and lets only one offer start it.
   */
  #offersAtOnce(ticket: Ticket): boolean {
    const { db } = this.#store;
    const job = {
      run_id: ticket.runId,
      agent: ticket.agent,
      session: ticket.session ?? null,
      depth: ticket.depth ?? 0,
    };
    const runner = queuedDepths(db).length === 0 && bestFor(job, this.#candidatesAt(job.depth));
    if (!runner) return false;
    const offer = this.#offer(job, runner);
    this.loads.forget(runner.id);
    this.#store.transact(() => {
      addOfferedJob(db, ticket, runner.id, offer, this.#store.now());
      this.#awaitStart(job);
    });
    return true;
  }

  /** Each depth of delegation has a runner's slots to itself, so parents can never crowd out their children. */
  #candidatesAt(depth: number): Candidate[] {
    return [...this.#fleet.members.values()].flatMap((member) => {
      const { id, warm, sessions, presence } = member;
      const free = presence.concurrency - this.loads.of(id, depth);
      return free > 0 ? [{ id, warm, sessions, free, agents: this.#agentsOf(member, depth) }] : [];
    });
  }

  #offerAt(depth: number): void {
    const runners = this.#candidatesAt(depth);
    for (;;) {
      const wanted = new Set(runners.flatMap(({ agents, free }) => (free > 0 ? agents : [])));
      const job = nextJobFor(this.#store.db, wanted, depth);
      const runner = job && bestFor(job, runners);
      if (!runner) break;
      this.#give(job, runner.id, this.#offer(job, runner));
      this.#awaitStart(job);
    }
  }

  #awaitStart({ run_id }: Wanted): void {
    this.#store.effects.record("review", run_id, this.#store.now() + OFFER_MS);
  }

  /** Gives the offer's id. */
  #offer({ run_id, agent, session, depth }: Wanted, runner: Candidate): string {
    const offer = randomHex(8);
    runner.free--;
    // Until the runner says otherwise, this job takes one of its warm containers.
    runner.warm[agent] = Math.max(0, (runner.warm[agent] ?? 0) - 1);
    const message = { run_id, agent, offer, depth: depth || undefined, session: session ?? undefined };
    this.#fleet.send(runner.id, { type: "offer", ...message });
    return offer;
  }

  remove(runId: string): void {
    this.loads.forget(removeJob(this.#store.db, runId));
    this.#store.effects.drop("review", runId);
  }

  onHello(member: Member, active: string[]): void {
    for (const job of jobsOf(this.#store.db, member.id)) if (!active.includes(job.run_id)) this.#disown(job, 0);
    this.onPresence();
  }

  /** A runner has come or gone, or has changed what it offers. */
  onPresence(): void {
    this.#store.effects.recordBy("roll_call", "", this.#store.now() + RETURN_WITHIN_MS);
  }

  /** Gives the time of the next roll call. */
  onRollCall(): number | undefined {
    const vanished = this.#fleet.vanished();
    for (const runner of vanished) this.#dismiss(runner);
    if (vanished.length > 0) return this.#store.now() + RETURN_WITHIN_MS;
    return callRoll(this.#store, this.#fleet, (agent, depth) => this.serves(agent, depth));
  }

  onRelease(member: Member, { run_id, offer, finished }: Extract<RunnerMessage, { type: "release" }>): void {
    const job = findJob(this.#store.db, run_id);
    if (job?.runner !== member.id || job.offer !== offer) return;
    if (finished) this.remove(run_id);
    else this.#disown(job, DECLINED_MS);
  }

  onLeave(runner: string): void {
    this.#dismiss(runner);
    this.onPresence();
  }

  /** Takes the conversation's word on `asked`, unless the job has moved on meanwhile. Gives when to ask again. */
  onReviewed(asked: PoolJob, standing: Standing): number | undefined {
    const { db } = this.#store;
    const job = findJob(db, asked.run_id);
    if (job?.offer !== asked.offer || job.attempt !== asked.attempt) return undefined;
    if (standing.phase !== "ended") this.#watch();
    if (standing.phase === "started") {
      const soon = this.#store.now() + OFFER_MS;
      if (standing.offer === job.offer) return Math.max(standing.deadline, soon);
      // The release of that offer may have come already, while it was unknown here.
      this.#give(job, standing.runner, standing.offer);
      return soon;
    }
    if (standing.phase === "dispatched") requeueJob(db, job);
    else removeJob(db, job.run_id);
    this.loads.forget(job.runner);
    return undefined;
  }

  /** Schedules a roll call for a job that waits or lasts. A short run that finds a free slot never comes here. */
  #watch(): void {
    this.#store.effects.recordOnce("roll_call", "", this.#store.now() + PING_EVERY_MS);
  }

  /** Its started jobs go on without the link. Those that it never started are queued again. */
  #dismiss(runner: string): void {
    this.#fleet.leave(runner);
    this.loads.forget(runner);
    for (const job of jobsOf(this.#store.db, runner)) this.#store.effects.record("review", job.run_id);
  }

  #give(job: PoolJob, runner: string, offer: string): void {
    giveJob(this.#store.db, job, runner, offer);
    this.loads.forget(job.runner);
    this.loads.forget(runner);
  }

  #disown(job: PoolJob, delayMs: number): void {
    markDisowned(this.#store.db, job.run_id);
    this.#store.effects.record("review", job.run_id, this.#store.now() + delayMs);
  }
}

/** Matches jobs with runners. It only proposes: whenever it is in doubt about a job, it asks the job's conversation. */
import { PING_EVERY_MS, type RunnerMessage } from "#protocol/link.ts";
import type { Standing } from "../conversation/runs/attempts.ts";
import { randomHex } from "../crypto.ts";
import type { Store } from "../durable/store.ts";
import type { Fleet, Member } from "./fleet.ts";
import { place } from "./placement.ts";
import {
  findJob,
  giveJob,
  jobsOf,
  loads,
  markDisowned,
  nextJobFor,
  queuedDepths,
  removeJob,
  requeueJob,
  type PoolJob,
} from "./queue.ts";

export type PoolEffect = "review" | "offer_jobs";

type Runners = Pick<Fleet, "members" | "readyAgents" | "isSilent" | "send">;

const OFFER_MS = 30_000;
/** Keeps a runner that declines every offer from being asked in a tight loop. */
const DECLINED_MS = 500;

export class Dispatcher {
  readonly #store: Store<PoolEffect>;
  readonly #fleet: Runners;

  constructor(store: Store<PoolEffect>, fleet: Runners) {
    this.#store = store;
    this.#fleet = fleet;
  }

  offerJobs(): void {
    const { db, effects } = this.#store;
    const now = this.#store.now();
    const members = [...this.#fleet.members.values()];
    const depths = queuedDepths(db);
    for (const depth of depths) this.#offerAt(depth, members, now);
    // A ping does not wake the pool, so a silent runner's return has to be looked for while work waits for it.
    const silent = members.filter((member) => this.#fleet.isSilent(member, now));
    const theirAgents = new Set(silent.flatMap(({ presence }) => presence.agents.map(({ id }) => id)));
    if (depths.some((depth) => nextJobFor(db, theirAgents, depth)))
      effects.record("offer_jobs", "", now + PING_EVERY_MS);
  }

  /** Each depth of delegation has a runner's slots to itself, so parents can never crowd out their children. */
  #offerAt(depth: number, members: Member[], now: number): void {
    const { db, effects } = this.#store;
    const held = loads(db, depth);
    const runners = members.map((member) => ({
      ...member,
      agents: this.#fleet.readyAgents(member, now),
      free: member.presence.concurrency - (held.get(member.id) ?? 0),
    }));
    for (;;) {
      const job = nextJobFor(db, new Set(runners.flatMap(({ agents, free }) => (free > 0 ? agents : []))), depth);
      const runner = job && place(job, runners);
      if (!job || !runner) break;
      const offer = randomHex(8);
      giveJob(db, job, runner.id, offer);
      effects.record("review", job.run_id, now + OFFER_MS);
      runner.free--;
      // Until the runner says otherwise, this job takes one of its warm containers.
      runner.warm[job.agent] = Math.max(0, (runner.warm[job.agent] ?? 0) - 1);
      this.#fleet.send(runner.id, {
        type: "offer",
        run_id: job.run_id,
        agent: job.agent,
        offer,
        depth: depth || undefined,
        session: job.session ?? undefined,
      });
    }
  }

  remove(runId: string): void {
    removeJob(this.#store.db, runId);
    this.#store.effects.drop("review", runId);
  }

  onHello(member: Member, active: string[]): void {
    for (const job of jobsOf(this.#store.db, member.id)) if (!active.includes(job.run_id)) this.#disown(job, 0);
  }

  onRelease(member: Member, { run_id, offer, finished }: Extract<RunnerMessage, { type: "release" }>): void {
    const job = findJob(this.#store.db, run_id);
    if (job?.runner !== member.id || job.offer !== offer) return;
    if (finished) this.remove(run_id);
    else this.#disown(job, DECLINED_MS);
  }

  /** Its started jobs go on without the link. Those that it never started are queued again. */
  onLeave(runner: string): void {
    for (const job of jobsOf(this.#store.db, runner)) this.#store.effects.record("review", job.run_id);
  }

  /** Takes the conversation's word on `asked`, unless the job has moved on meanwhile. Gives when to ask again. */
  onReviewed(asked: PoolJob, standing: Standing): number | undefined {
    const { db } = this.#store;
    const job = findJob(db, asked.run_id);
    if (job?.offer !== asked.offer || job.attempt !== asked.attempt) return undefined;
    if (standing.phase === "started") {
      if (standing.offer !== job.offer) giveJob(db, job, standing.runner, standing.offer);
      return Math.max(standing.deadline, this.#store.now() + OFFER_MS);
    }
    if (standing.phase === "dispatched") requeueJob(db, job.run_id);
    else removeJob(db, job.run_id);
    return undefined;
  }

  #disown(job: PoolJob, delayMs: number): void {
    markDisowned(this.#store.db, job.run_id);
    this.#store.effects.record("review", job.run_id, this.#store.now() + delayMs);
  }
}

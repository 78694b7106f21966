/**
 * The jobs of a pool, by id. Each has a rank: one past its identity's last job, or past the rank being served if that
 * is later. Serving the lowest rank first makes identities take turns, and every step is one index look-up.
 */
import type { Database } from "../durable/database.ts";

export interface Ticket {
  runId: string;
  /** The number that the attempt will have, which tells a repeated call from a repeated run. */
  attempt: number;
  agent: string;
  identity: string;
  session: string | undefined;
  /** How many runs stand above a delegated one. */
  depth?: number;
}

export interface PoolJob {
  run_id: string;
  attempt: number;
  agent: string;
  session: string | null;
  depth: number;
  rank: number;
  queued_at: number;
  runner: string | null;
  offer: string | null;
  disowned: number;
  /** Whether its runner was silent at the last roll call. */
  silent: number;
}

export function findJob(db: Database, runId: string): PoolJob | undefined {
  return db.first<PoolJob>("SELECT * FROM jobs WHERE run_id = ?", runId);
}

/** It takes the place of the run's earlier attempt. */
export function addJob(db: Database, { runId, attempt, agent, identity, session, depth }: Ticket, now: number): void {
  db.run(
    `INSERT OR REPLACE INTO jobs (run_id, attempt, agent, identity, session, queued_at, depth, rank)
     SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, 1 + max(rank, coalesce((SELECT max(rank) FROM jobs WHERE runner IS NULL AND identity = ?4), 0))
     FROM service`,
    runId,
    attempt,
    agent,
    identity,
    session ?? null,
    now,
    depth ?? 0,
  );
}

/** For a job that is offered as it comes. It has waited behind nobody, so it uses up no turn. */
export function addOfferedJob(db: Database, ticket: Ticket, runner: string, offer: string, now: number): void {
  const { runId, attempt, agent, identity, session = null, depth = 0 } = ticket;
  db.run(
    `INSERT INTO jobs (run_id, attempt, agent, identity, session, queued_at, depth, runner, offer, rank)
     SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, rank FROM service`,
    runId,
    attempt,
    agent,
    identity,
    session,
    now,
    depth,
    runner,
    offer,
  );
}

/** Every depth at which a job may be waiting. */
export function queuedDepths(db: Database): number[] {
  const query = "SELECT max(depth) AS depth FROM jobs WHERE runner IS NULL";
  const deepest = db.first<{ depth: number | null }>(query)?.depth;
  return Array.from({ length: (deepest ?? -1) + 1 }, (_, depth) => depth);
}

export function nextJobFor(db: Database, agents: Iterable<string>, depth: number): PoolJob | undefined {
  const query = "SELECT * FROM jobs WHERE runner IS NULL AND depth = ? AND agent = ? ORDER BY rank, queued_at LIMIT 1";
  const heads = [...agents].flatMap((agent) => db.all<PoolJob>(query, depth, agent));
  return heads.sort((a, b) => a.rank - b.rank || a.queued_at - b.queued_at)[0];
}

export function jobsOf(db: Database, runner: string): PoolJob[] {
  return db.all<PoolJob>("SELECT * FROM jobs WHERE runner = ?", runner);
}

export function heldJobs(db: Database): PoolJob[] {
  return db.all<PoolJob>("SELECT * FROM jobs INDEXED BY offered_jobs WHERE runner IS NOT NULL");
}

/** The lines in which jobs wait: one for each agent and depth. It reads one job of each line, and none of the rest. */
export function queuedAgents(db: Database): Pick<PoolJob, "depth" | "agent">[] {
  const query = "SELECT agent FROM jobs WHERE runner IS NULL AND depth = ? AND agent > ? ORDER BY agent LIMIT 1";
  return queuedDepths(db).flatMap((depth) => {
    const lines = [];
    for (let line = db.first<{ agent: string }>(query, depth, ""); line; line = db.first(query, depth, line.agent)) {
      lines.push({ depth, agent: line.agent });
    }
    return lines;
  });
}

export function queuedRunIds(db: Database, depth: number, agent: string): string[] {
  const query = "SELECT run_id FROM jobs WHERE runner IS NULL AND depth = ? AND agent = ?";
  return db.all<{ run_id: string }>(query, depth, agent).map((job) => job.run_id);
}

/** Notes that every job in the line is told that no runner is online. Gives false if that was so already. */
export function markUnserved(db: Database, depth: number, agent: string): boolean {
  return db.first("INSERT OR IGNORE INTO unserved VALUES (?, ?) RETURNING 1", depth, agent) !== undefined;
}

/** Call when the line may hold a job that is not told. As a rule it finds nothing, and so writes nothing. */
export function unmarkUnserved(db: Database, depth: number, agent: string): void {
  db.run("DELETE FROM unserved WHERE depth = ? AND agent = ?", depth, agent);
}

export function unmarkEmptyLines(db: Database): void {
  db.run(
    `DELETE FROM unserved WHERE NOT EXISTS
       (SELECT 1 FROM jobs WHERE runner IS NULL AND jobs.depth = unserved.depth AND jobs.agent = unserved.agent)`,
  );
}

export interface Backlog {
  jobs: number;
  longestWaitMs: number;
}

export function backlogOf(db: Database, now: number): Backlog {
  const queued = db.first<{ jobs: number; since: number | null }>(
    "SELECT count(*) AS jobs, min(queued_at) AS since FROM jobs WHERE runner IS NULL",
  );
  return { jobs: queued?.jobs ?? 0, longestWaitMs: now - (queued?.since ?? now) };
}

export function countQueued(db: Database, upTo: number): number {
  const query = "SELECT count(*) AS jobs FROM (SELECT 1 FROM jobs INDEXED BY queued_jobs WHERE runner IS NULL LIMIT ?)";
  return db.first<{ jobs: number }>(query, upTo)?.jobs ?? 0;
}

export function giveJob(db: Database, job: PoolJob, runner: string, offer: string): void {
  db.run("UPDATE jobs SET runner = ?, offer = ?, disowned = 0 WHERE run_id = ?", runner, offer, job.run_id);
  db.run("UPDATE service SET rank = ?1 WHERE rank < ?1", job.rank);
}

export function requeueJob(db: Database, job: PoolJob): void {
  db.run("UPDATE jobs SET runner = NULL, offer = NULL, disowned = 0, silent = 0 WHERE run_id = ?", job.run_id);
  unmarkUnserved(db, job.depth, job.agent);
}

export function markSilent(db: Database, runId: string, silent: boolean): void {
  db.run("UPDATE jobs SET silent = ? WHERE run_id = ?", Number(silent), runId);
}

export function markDisowned(db: Database, runId: string): void {
  db.run("UPDATE jobs SET disowned = 1 WHERE run_id = ?", runId);
}

/** Gives the runner that held it. */
export function removeJob(db: Database, runId: string): string | null | undefined {
  return db.first<Pick<PoolJob, "runner">>("DELETE FROM jobs WHERE run_id = ? RETURNING runner", runId)?.runner;
}

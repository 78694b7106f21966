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
}

export function findJob(db: Database, runId: string): PoolJob | undefined {
  return db.first<PoolJob>("SELECT * FROM jobs WHERE run_id = ?", runId);
}

export function addJob(db: Database, { runId, attempt, agent, identity, session, depth }: Ticket, now: number): void {
  if ((findJob(db, runId)?.attempt ?? 0) >= attempt) return;
  db.run(
    `INSERT OR REPLACE INTO jobs (run_id, attempt, agent, identity, session, queued_at, depth, rank)
     SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, 1 + max(rank, coalesce((SELECT max(rank) FROM jobs WHERE identity = ?4), 0)) FROM service`,
    runId,
    attempt,
    agent,
    identity,
    session ?? null,
    now,
    depth ?? 0,
  );
}

/** Every depth at which a job may be waiting. */
export function queuedDepths(db: Database): number[] {
  const deepest = db.first<{ depth: number | null }>(
    "SELECT max(depth) AS depth FROM jobs WHERE runner IS NULL",
  )?.depth;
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

/** How many jobs each runner holds: at one depth, or at all. */
export function loads(db: Database, depth?: number): Map<string, number> {
  const rows = db.all<{ runner: string; count: number }>(
    "SELECT runner, count(*) AS count FROM jobs WHERE runner IS NOT NULL AND depth = coalesce(?, depth) GROUP BY runner",
    depth ?? null,
  );
  return new Map(rows.map(({ runner, count }) => [runner, count]));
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

export function giveJob(db: Database, job: PoolJob, runner: string, offer: string): void {
  db.run("UPDATE jobs SET runner = ?, offer = ?, disowned = 0 WHERE run_id = ?", runner, offer, job.run_id);
  db.run("UPDATE service SET rank = ?1 WHERE rank < ?1", job.rank);
}

export function requeueJob(db: Database, runId: string): void {
  db.run("UPDATE jobs SET runner = NULL, offer = NULL, disowned = 0 WHERE run_id = ?", runId);
}

export function markDisowned(db: Database, runId: string): void {
  db.run("UPDATE jobs SET disowned = 1 WHERE run_id = ?", runId);
}

export function removeJob(db: Database, runId: string): void {
  db.run("DELETE FROM jobs WHERE run_id = ?", runId);
}

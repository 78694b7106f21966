import type { PoolJob } from "./queue.ts";

/** A runner that may be offered work. */
export interface Candidate {
  id: string;
  agents: string[];
  free: number;
  warm: Record<string, number>;
  sessions: string[];
}

/** The runner with the session's live container, else one with a warm container, else the least busy. */
export function place<Runner extends Candidate>(
  job: Pick<PoolJob, "agent" | "session">,
  runners: Runner[],
): Runner | undefined {
  const nearness = ({ sessions, warm }: Candidate): number => {
    if (job.session !== null && sessions.includes(job.session)) return 2;
    return (warm[job.agent] ?? 0) > 0 ? 1 : 0;
  };
  return runners
    .filter(({ agents, free }) => free > 0 && agents.includes(job.agent))
    .sort((a, b) => nearness(b) - nearness(a) || b.free - a.free)[0];
}

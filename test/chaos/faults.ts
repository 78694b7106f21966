/** Deals a storm's faults, each at a run that has started, and works out afterwards which runs they met. */
import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Fault } from "#test/support/platforms/platform.ts";
import type { Claim } from "./claims.ts";
import type { Cluster } from "./cluster.ts";
import { type Dice, GIVE_UP_AFTER_MS, type Quota, waitOut } from "./pace.ts";

const PLATFORM_FAULTS: Record<string, Fault> = {
  "platform 429": { status: 429, retryAfter: 1 },
  "platform 500": { status: 500 },
  "platform dropped": "drop",
};
/** The only faults that may cost a run its answer. */
const KILLS = ["runner killed", "containers killed"];
const ROUND = [
  "gateway killed",
  "link cut",
  ...KILLS,
  ...Object.keys(PLATFORM_FAULTS),
  ...Object.keys(PLATFORM_FAULTS),
];

/** A run can still be given to a runner or a container that has just died, until its death is noticed. */
const NOTICED_WITHIN_MS = 3000;

export interface Strike {
  kind: string;
  /** When the fault began, and when it had taken effect. */
  from: number;
  to: number;
  /** The id of the runner that it struck, if it struck just one. */
  runner?: string;
  /** For a fault of the platform: it hit a message of a started run. */
  hitMessage?: boolean;
}

async function strikeRun({ gateway, runners, witness }: Cluster, kind: string, roll: Dice): Promise<Strike> {
  // Most faults come in the middle of the agent's turn. The rest come just after, while it asks, saves or reports.
  const [afterMs, cutMs] = [roll(3) === 0 ? roll(200) : undefined, 500 + roll(4000)];
  const held = await witness.holdNext(GIVE_UP_AFTER_MS);
  const runner = runners[held?.runner ?? 0];
  const containers = kind === "containers killed" ? runner.containers() : [];
  if (afterMs !== undefined) {
    held?.release();
    await sleep(afterMs);
  }
  const from = Date.now();
  if (kind === "gateway killed") await gateway.kill();
  else if (kind === "runner killed") await runner.kill();
  else if (kind === "link cut") runner.cut(cutMs);
  // It fails if one of the containers has ended by itself, and still kills the rest.
  else await promisify(execFile)("docker", ["kill", ...containers]).catch(() => {});
  const to = Date.now();
  held?.release();
  if (kind === "gateway killed") await gateway.restart();
  if (kind === "runner killed") runner.start();
  return { kind, from, to, runner: kind === "gateway killed" ? undefined : runner.id };
}

function strikePlatform({ telegram }: Cluster, kind: string) {
  const strike: Strike = { kind, from: Date.now(), to: Date.now(), hitMessage: false };
  telegram.armed.push({ fault: PLATFORM_FAULTS[kind], onHit: () => (strike.hitMessage = true) });
  return strike;
}

/** Spreads `count` faults evenly over the messages, in an order that the dice fix. */
export async function dealFaults(cluster: Cluster, count: number, messages: number, quota: Quota, roll: Dice) {
  const deck = Array.from({ length: count }, (_, n) => ROUND[n % ROUND.length]);
  const strikes: Strike[] = [];
  while (deck.length > 0) {
    await waitOut(() => quota.allowed - quota.sent);
    quota.allowed = Math.ceil((messages * (strikes.length + 1)) / count);
    const [kind] = deck.splice(roll(deck.length), 1);
    strikes.push(kind in PLATFORM_FAULTS ? strikePlatform(cluster, kind) : await strikeRun(cluster, kind, roll));
  }
  return strikes;
}

type Span = Pick<Claim, "agent" | "runner" | "startedAt" | "endedAt" | "error">;

/** Whether a run was under way where the fault struck, having started by `latestStart`. */
function meets({ runner, from }: Strike, run: Span, latestStart = from) {
  return (runner ?? run.runner) === run.runner && run.startedAt <= latestStart && run.endedAt >= from;
}

export function tallyFaults<Run extends Span>(strikes: Strike[], runs: Run[]) {
  const faults: Record<string, { struck: number; metARun: number }> = {};
  const runsMet: Record<string, number> = {};
  for (const strike of strikes) {
    const met = strike.hitMessage === undefined ? runs.filter((run) => meets(strike, run)) : [];
    const counts = (faults[strike.kind] ??= { struck: 0, metARun: 0 });
    counts.struck++;
    if (strike.hitMessage || met.length > 0) counts.metARun++;
    for (const { agent } of met) runsMet[agent] = (runsMet[agent] ?? 0) + 1;
  }
  const kills = strikes.filter(({ kind }) => KILLS.includes(kind));
  const wasHit = (run: Run) => kills.some((kill) => meets(kill, run, kill.to + NOTICED_WITHIN_MS));
  return {
    faults,
    /** By agent, for the faults of the gateway, runners, links and containers. */
    runsMet,
    runsMetByKills: runs.filter(wasHit).length,
    unexplainedFailures: runs.filter((run) => run.error && !wasHit(run)),
  };
}

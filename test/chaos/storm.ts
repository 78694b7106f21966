/**
 * Sends messages through a cluster while its parts fail. Messages and faults wait for each other, so the seed fixes how
 * many faults there are and their order on any machine, though not the runs that they meet.
 */
import { AGENT_IDS, agentsOfChats } from "./agents.ts";
import { settledClaims } from "./claims.ts";
import { CHATS_AT_ONCE, type Cluster, startCluster } from "./cluster.ts";
import { dealFaults, tallyFaults } from "./faults.ts";
import { dice, inTurns, waitOut } from "./pace.ts";
import { type ChatPlan, startPeople } from "./people.ts";
import { isSessionWhole, observeChats, sumOf, tallyChat } from "./tally.ts";

export interface Storm {
  seed: number;
  messages: number;
  conversations: number;
  /** By default ten for each 50 messages or part of them, up to 100. Never more than there are messages. */
  faults?: number;
  /** Makes the gateway forget each message at once, to show that the tally can fail. */
  breakDedupe?: boolean;
}

const stopRunners = async ({ runners }: Cluster) => sumOf(await Promise.all(runners.map((runner) => runner.stop())));

export async function runStorm({ seed, messages, conversations, faults, breakDedupe }: Storm) {
  const turns = Math.ceil(messages / conversations);
  const total = turns * conversations;
  const faultCount = Math.min(total, faults ?? Math.min(100, 10 * Math.ceil(total / 50)));
  const plans = agentsOfChats(conversations).map((agent, n): ChatPlan => ({
    id: String(-1 - n),
    agent,
    messages: turns,
  }));
  const cluster = await startCluster(breakDedupe ? { dedupe_retention_ms: 1 } : {});
  const { witness, telegram } = cluster;
  const began = Date.now();
  const seconds = () => Math.round((Date.now() - began) / 1000);
  try {
    const people = startPeople(cluster, seed);
    const quota = { sent: 0, allowed: 0 };
    const [strikes] = await Promise.all([
      dealFaults(cluster, faultCount, total, quota, dice(`faults ${seed}`)),
      inTurns(plans, CHATS_AT_ONCE, (chat) => people.converse(chat, quota)),
    ]);
    const secondsOfTalk = seconds();
    const claims = await settledClaims(cluster, total);
    await people.finish();
    telegram.armed.length = 0;
    const chats = observeChats(cluster, plans, claims);
    // Counted before the runners start again, since a start clears up.
    const left = await stopRunners(cluster);

    // No container is live now, so each session is read from what was saved.
    for (const runner of cluster.runners) runner.start();
    await inTurns(plans, CHATS_AT_ONCE / 2, async (chat) => {
      await people.say(chat, `recall${chat.id}`);
      await waitOut(() => Number(!witness.recalled.has(chat.id)));
    });
    await stopRunners(cluster);

    const endings = Object.entries(Object.groupBy(claims, ({ error }) => error ?? "succeeded"));
    return {
      messages: total,
      mix: Object.fromEntries(AGENT_IDS.map((id) => [id, turns * plans.filter(({ agent }) => agent === id).length])),
      ...tallyFaults(strikes, claims),
      endings: Object.fromEntries(endings.map(([code, runs]) => [code, runs?.length])),
      approvals: claims.reduce((sum, { approved }) => sum + approved, 0),
      pullRequests: cluster.git.pullRequests.length,
      ...sumOf(chats.map(tallyChat)),
      wrongSessions: chats.filter(({ id, claims }) => !isSessionWhole(id, claims, witness.recalled.get(id))).length,
      garbledStreams: claims.filter(({ isGarbled }) => isGarbled).length,
      refusedByPlatform: telegram.refusals,
      left,
      leftovers: left.containers + left.volumes,
      secondsOfTalk,
      seconds: seconds(),
    };
  } finally {
    await cluster.stop();
  }
}

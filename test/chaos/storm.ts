/**
 * Sends messages through a cluster while its parts fail at random. Messages and faults are both paced by the replies,
 * so the seed fixes how many faults there are and their order on any machine, though not the moments that they hit.
 */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { hasEnded } from "#protocol/run.ts";
import type { Hook } from "#test/support/platforms/platform.ts";
import { SENDER, startCluster, type Cluster } from "./cluster.ts";
import { allRuns, claimsOf, tally, taskName } from "./tally.ts";

export interface Storm {
  seed: number;
  messages: number;
  conversations: number;
  /** Makes the gateway forget each message at once, to show that the tally can fail. */
  breakDedupe?: boolean;
}

/** Each round has every fault once, and each of the platform's twice. */
const MESSAGES_PER_ROUND = 50;
/** How far a sender runs ahead of the replies, so that turns queue up and could overtake each other. */
const TURNS_AHEAD = 3;
/** Some replies are unknown deliveries that never show, so nothing waits for all of them. */
const SURE_SHARE = 0.9;
const GIVE_UP_AFTER_MS = 120_000;

/** Gives whole numbers below its argument. */
function dice(seed: string) {
  let throws = 0;
  return (sides: number) => createHash("sha256").update(`${seed} ${throws++}`).digest().readUInt32BE() % sides;
}

type Dice = ReturnType<typeof dice>;

function faultsOf({ gateway, runners, telegram }: Cluster, roll: Dice) {
  const runner = () => runners[roll(runners.length)]!;
  return {
    "gateway killed": () => gateway.restart(),
    "runner killed": () => runner().crash(),
    "link cut": () => runner().cut(500 + roll(4000)),
    // The container may end by itself first.
    "containers killed": () => promisify(execFile)("docker", ["kill", ...runner().containers()]).catch(() => {}),
    "platform 429": () => telegram.faults.push({ status: 429, retryAfter: 1 }),
    "platform 500": () => telegram.faults.push({ status: 500 }),
    "platform dropped": () => telegram.faults.push("drop"),
  };
}

/** Posts until it is acknowledged, as Telegram does. */
async function insist({ telegram }: Cluster, hook: Hook) {
  for (let tries = 0; tries < GIVE_UP_AFTER_MS / 200; tries++) {
    if (
      await telegram.deliver(hook).then(
        () => true,
        () => false,
      )
    )
      return;
    await sleep(200);
  }
  throw new Error("The gateway never acknowledged a webhook.");
}

/** Ends once `measure` gives 0, or has stopped falling. */
async function waitOut(measure: () => number | Promise<number>, meanwhile: () => Promise<unknown>) {
  for (let least = Infinity, since = Date.now(); least > 0 && Date.now() - since < GIVE_UP_AFTER_MS;) {
    await meanwhile();
    const left = await measure();
    if (left < least) [least, since] = [left, Date.now()];
  }
}

const repliesIn = ({ telegram }: Cluster) => telegram.messages.filter(({ text }) => !text.startsWith("No runner"));

function afterReplies(cluster: Cluster, count: number) {
  return waitOut(
    () => Math.floor(count * SURE_SHARE) - repliesIn(cluster).length,
    () => sleep(200),
  );
}

async function converse(cluster: Cluster, chat: string, turns: number, chats: number, roll: Dice) {
  for (let turn = 0; turn < turns; turn++) {
    await afterReplies(cluster, (turn + 1 - TURNS_AHEAD) * chats + roll(chats));
    const [hook] = cluster.telegram.hooks({ from: SENDER, group: chat, mention: true, text: taskName(chat, turn) });
    for (let copies = 1 + roll(3); copies > 0; copies--) {
      await insist(cluster, hook!);
      await sleep(5 + roll(1000));
    }
  }
}

/** Gives how often each fault struck. */
async function strike(cluster: Cluster, messages: number, roll: Dice) {
  const faults = Object.entries(faultsOf(cluster, roll));
  const round = [...faults, ...faults.filter(([name]) => name.startsWith("platform"))];
  const deck = Array.from({ length: Math.ceil(messages / MESSAGES_PER_ROUND) }, () => round).flat();
  const struck: Record<string, number> = {};
  for (let dealt = 0, all = deck.length; dealt < all; dealt++) {
    await afterReplies(cluster, (messages * dealt) / all);
    await sleep(roll(500));
    const [name, fault] = deck.splice(roll(deck.length), 1)[0]!;
    struck[name] = (struck[name] ?? 0) + 1;
    await fault();
  }
  return struck;
}

export async function runStorm({ seed, messages, conversations, breakDedupe }: Storm) {
  const cluster = await startCluster(breakDedupe ? "dedupe_retention_ms = 1" : "");
  const turns = Math.ceil(messages / conversations);
  const sent = new Map(Array.from({ length: conversations }, (_, n) => [String(-1 - n), turns]));
  const total = turns * conversations;
  const began = Date.now();
  try {
    const talk = [...sent.keys()].map((chat) => converse(cluster, chat, turns, conversations, dice(`${chat} ${seed}`)));
    const [struck] = await Promise.all([strike(cluster, total, dice(`faults ${seed}`)), ...talk]);

    const unsettled = async () => {
      const runs = await allRuns(cluster);
      const unfinished = Math.max(total, runs.length) - runs.filter(({ status }) => hasEnded(status)).length;
      // Reading every receipt takes the gateway longer than a run does, so it waits for the last run.
      if (unfinished > 0) return runs.length + unfinished;
      const settled = (await claimsOf(cluster, runs)).filter(({ state }) => state !== "pending");
      return Math.max(total, runs.length) - settled.length;
    };
    await waitOut(unsettled, () => sleep(1000));
    const claims = await claimsOf(cluster, await allRuns(cluster));
    const endings = Object.entries(Object.groupBy(claims, ({ error }) => error ?? "succeeded"));
    await Promise.all(cluster.runners.map((runner) => runner.ready().then(() => runner.stop())));
    return {
      messages: total,
      faults: struck,
      endings: Object.fromEntries(endings.map(([code, runs]) => [code, runs?.length])),
      ...tally(cluster, sent, claims),
      leftovers: cluster.runners.flatMap((runner) => runner.containers()).length,
      seconds: Math.round((Date.now() - began) / 1000),
    };
  } finally {
    await cluster.stop();
  }
}

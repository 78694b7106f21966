/** Sends messages through a cluster while its parts fail at random. The seed fixes the faults, but not their timing. */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Hook } from "#test/support/platforms/platform.ts";
import { SENDER, startCluster, type Cluster } from "./cluster.ts";
import { allRuns, receiptsOf, tally, taskName } from "./tally.ts";

export interface Storm {
  seed: number;
  messages: number;
  conversations: number;
  /** Makes the gateway forget each message at once, to show that the tally can fail. */
  breakDedupe?: boolean;
}

const FAULT_EVERY_MS = 1500;
const GIVE_UP_AFTER_MS = 120_000;

/** Gives whole numbers below its argument. */
function dice(seed: string) {
  let throws = 0;
  return (sides: number) => createHash("sha256").update(`${seed} ${throws++}`).digest().readUInt32BE() % sides;
}

function faultsOf({ gateway, runners, telegram }: Cluster, roll: (sides: number) => number) {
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

async function converse(cluster: Cluster, chat: string, turns: number, roll: (sides: number) => number) {
  for (let turn = 0; turn < turns; turn++) {
    const [hook] = cluster.telegram.hooks({ from: SENDER, group: chat, mention: true, text: taskName(chat, turn) });
    for (let copies = 1 + roll(3); copies > 0; copies--) {
      await insist(cluster, hook!);
      await sleep(5 + roll(1000));
    }
  }
}

/** Ends once `measure` gives 0, or has stopped falling. */
async function waitOut(measure: () => number | Promise<number>, meanwhile: () => Promise<unknown>) {
  for (let least = Infinity, since = Date.now(); least > 0 && Date.now() - since < GIVE_UP_AFTER_MS;) {
    await meanwhile();
    const left = await measure();
    if (left < least) [least, since] = [left, Date.now()];
  }
}

export async function runStorm({ seed, messages, conversations, breakDedupe }: Storm) {
  const cluster = await startCluster(breakDedupe ? "dedupe_retention_ms = 1" : "");
  const turns = Math.ceil(messages / conversations);
  const sent = new Map(Array.from({ length: conversations }, (_, n) => [String(-1 - n), turns]));
  const total = turns * conversations;
  const struck: Record<string, number> = {};
  try {
    const roll = dice(`faults ${seed}`);
    const faults = Object.entries(faultsOf(cluster, roll));
    const strike = async () => {
      await sleep(roll(2 * FAULT_EVERY_MS));
      const [name, fault] = faults[roll(faults.length)]!;
      struck[name] = (struck[name] ?? 0) + 1;
      await fault();
    };
    const replies = () => cluster.telegram.messages.filter(({ text }) => !text.startsWith("No runner")).length;
    const talk = [...sent.keys()].map((chat) => converse(cluster, chat, turns, dice(`${chat} ${seed}`)));
    // The last few may be unknown deliveries that never show, so the faults stop a little before the end.
    await Promise.all([...talk, waitOut(() => Math.floor(total * 0.95) - replies(), strike)]);

    const unsettled = async () => {
      const runs = await allRuns(cluster);
      const settled = (await receiptsOf(cluster, runs)).filter(({ deliveries }) => deliveries[0]?.state !== "pending");
      return Math.max(total, runs.length) - settled.length;
    };
    await waitOut(unsettled, () => sleep(1000));
    const receipts = await receiptsOf(cluster, await allRuns(cluster));
    const endings = Object.entries(Object.groupBy(receipts, ({ error }) => error?.code ?? "answered"));
    await Promise.all(cluster.runners.map((runner) => runner.ready().then(() => runner.stop())));
    return {
      messages: total,
      faults: struck,
      endings: Object.fromEntries(endings.map(([code, runs]) => [code, runs?.length])),
      ...tally(cluster, sent, receipts),
      leftovers: cluster.runners.flatMap((runner) => runner.containers()).length,
    };
  } finally {
    await cluster.stop();
  }
}

/** `npm run chaos -- [--seed N]`. It exits with 1 if the promise of docs/reliability.md was broken. */
import { Command } from "commander";
import { wholeNumber } from "#cli/commands/define.ts";
import { runStorm, type Storm } from "./storm.ts";
import { sumOf } from "./tally.ts";

const storm = new Command("npm run chaos --")
  .option("--seed <n>", "chooses the faults", wholeNumber(0, 2 ** 31), 1)
  .option("--messages <n>", "how many to send", wholeNumber(1, 100_000), 500)
  .option("--conversations <n>", "how many chats they are spread over", wholeNumber(1, 1000), 50)
  .option("--faults <n>", "how many strike (default: one for every five messages, up to 100)", wholeNumber(1, 10_000))
  .option("--break-dedupe", "forget each message at once, to see the check fail")
  .parse()
  .opts<Storm>();

const result = await runStorm(storm);
console.log(JSON.stringify({ seed: storm.seed, ...result }, undefined, 2));
const { messages, faults, lost, doubleRuns, doubleReplies, outOfOrder, leftovers, wrongSessions, garbledStreams } =
  result;
const { struck, metARun } = sumOf(Object.values(faults));
const unexplained = result.unexplainedFailures.length;
const row = {
  Seed: storm.seed,
  Messages: messages,
  Faults: struck,
  "Met a run": metARun,
  Answered: result.answered,
  "Told of a failure": result.toldOfFailure,
  "Failed with no cause": unexplained,
  Lost: lost,
  "Run twice": doubleRuns,
  "Double replies": doubleReplies,
  "Out of order": outOfOrder,
  "Wrong sessions": wrongSessions,
  "Garbled streams": garbledStreams,
  "Left behind": leftovers,
  "Unknown deliveries": result.unknownDeliveries,
  Seconds: result.seconds,
};
for (const cells of [Object.keys(row), Object.values(row)]) console.log(`| ${cells.join(" | ")} |`);
const broken = [unexplained, lost, doubleRuns, doubleReplies, outOfOrder, wrongSessions, garbledStreams, leftovers];
process.exitCode = broken.some((count) => count > 0) ? 1 : 0;

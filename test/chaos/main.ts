/** `npm run chaos -- [--seed N]`. It exits with 1 if the promise of docs/reliability.md was broken. */
import { Command } from "commander";
import { wholeNumber } from "#cli/commands/define.ts";
import { runStorm, type Storm } from "./storm.ts";

const storm = new Command("npm run chaos --")
  .option("--seed <n>", "chooses the faults", wholeNumber(0, 2 ** 31), 1)
  .option("--messages <n>", "how many to send", wholeNumber(1, 100_000), 500)
  .option("--conversations <n>", "how many chats they are spread over", wholeNumber(1, 1000), 50)
  .option("--break-dedupe", "forget each message at once, to see the check fail")
  .parse()
  .opts<Storm>();

const result = await runStorm(storm);
console.log(JSON.stringify({ seed: storm.seed, ...result }, undefined, 2));
const { messages, faults, lost, doubleRuns, doubleReplies, outOfOrder, leftovers } = result;
const row = {
  Seed: storm.seed,
  Messages: messages,
  Faults: Object.values(faults).reduce((sum, count) => sum + count),
  Answered: result.answered,
  "Told of a failure": result.toldOfFailure,
  Lost: lost,
  "Run twice": doubleRuns,
  "Double replies": doubleReplies,
  "Out of order": outOfOrder,
  Leftovers: leftovers,
  "Unknown deliveries": result.unknownDeliveries,
  Seconds: result.seconds,
};
for (const cells of [Object.keys(row), Object.values(row)]) console.log(`| ${cells.join(" | ")} |`);
process.exitCode = lost + doubleRuns + doubleReplies + outOfOrder + leftovers > 0 ? 1 : 0;

/** Loaded into a runner's process. On SIGUSR2 it prints what the process holds once its garbage is collected. */
import { readdirSync } from "node:fs";

let readings = 0;

process.on("SIGUSR2", async () => {
  await globalThis.gc({ type: "major", execution: "async", flavor: "last-resort" });
  const { heapUsed, external, rss } = process.memoryUsage();
  const reading = { bytes: heapUsed + external, rss, files: readdirSync("/dev/fd").length };
  console.log(`reading ${++readings} ${JSON.stringify(reading)}`);
});

/** One runner's process through many runs, each in a real container. `RUNS` in the environment sets how many. */
import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { makeFolder } from "#test/support/cli.ts";
import { startGateway } from "#test/support/gateway.ts";
import { startService } from "#test/support/http-service.ts";
import { containersOf, packageRoot } from "#test/support/runner.ts";
import { repeat } from "#test/gateway/cost/counting.ts";

const RUNS = Number(process.env.RUNS ?? 2000);
const READINGS = 10;
const CONCURRENCY = 4;
const MIB = 2 ** 20;

test(`over ${RUNS} runs, a runner's memory and open files stay flat`, { timeout: 7_200_000 }, async () => {
  const service = await startService();
  service.handle = ({ response }) => response.end("fetched");
  const config = `
    runner = { concurrency = ${CONCURRENCY} }
    [[agents]]
    id = "one"
    kind = "artifact-cli"
    command = "sh"
    args = ["-c", 'cat - {input_dir}/in.txt > {artifact_dir}/out.txt; echo noise >&2; curl -fsS "$SERVICE/"']
    warm = 1
    brokers.SERVICE = { url = "${service.url}" }`;
  const gateway = await startGateway({ config });
  const probe = ["--expose-gc", "--import", path.join(import.meta.dirname, "probe.js")];
  const folder = makeFolder([process.execPath, ...probe, path.join(packageRoot, "dist/cli/main.js")]);
  onTestFinished(async () => {
    await folder.remove();
    await gateway.stop();
    service.stop();
  });
  folder.write("sallyport.toml", config);
  const env = { SALLYPORT_URL: gateway.url, SALLYPORT_RUNNER_TOKEN: gateway.runnerToken };
  const runner = folder.start(["runner", "--state", "state", "--json"], { env });
  await runner.prints(/"msg":"Ready/);
  const id = readFileSync(folder.path("state/runner-id"), "utf8").trim();

  const readings: { runs: number; bytes: number; rss: number; files: number }[] = [];
  const files = [{ name: "in.txt", type: "text/plain", data_base64: Buffer.alloc(32_768, "a").toString("base64") }];
  const began = Date.now();
  for (let reading = 1; reading <= READINGS; reading++) {
    await repeat(RUNS / READINGS, CONCURRENCY, async () => {
      const run = await gateway.client.createRun({ message: "x", files, wait: true });
      expect(run).toMatchObject({ text: "fetched", artifacts: [{ name: "out.txt" }] });
    });
    await expect.poll(() => containersOf(id), { interval: 500 }).toHaveLength(1);
    runner.child.kill("SIGUSR2");
    const [, json] = await runner.prints(new RegExp(`reading ${reading} (.+)\n`));
    readings.push({ runs: (reading * RUNS) / READINGS, ...JSON.parse(json!) });
  }
  const inMib = (bytes: number) => Number((bytes / MIB).toFixed(1));
  console.table(
    readings.map(({ bytes, rss, ...rest }) => ({ ...rest, "heap MiB": inMib(bytes), "RSS MiB": inMib(rss) })),
  );
  console.log(`${Math.round((Date.now() - began) / 1000)} s`);

  // The first readings are still growing by compiled code. Over 2,000 runs, this catches a leak of 2 KiB a run.
  const [early, last] = [readings[2]!, readings.at(-1)!];
  expect(last.bytes - early.bytes).toBeLessThan(2.5 * MIB);
  expect(last.files - early.files, "kept-alive connections come and go").toBeLessThanOrEqual(2 * CONCURRENCY);
  expect(readdirSync(folder.path("state/spool"))).toEqual([]);
});

/** A gateway in workerd that counts its work, with workerd's own figures for rows, which are those that are billed. */
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { build } from "esbuild";
import { onTestFinished } from "vitest";
import { parseConfig } from "#cli/config/load.ts";
import { readManifest } from "#cli/host/manifest.ts";
import { startWorkerProcess } from "#cli/host/worker-process.ts";
import { SallyportClient } from "#client/client.ts";
import { gatewayPart } from "#protocol/config/config.ts";
import type { TestGateway } from "#test/support/gateway.ts";

type Work = Record<"calls" | "messages" | "alarms" | "read" | "written", number>;
export type Cost = Record<"Conversation" | "Pool" | "Ledger", Work> & { ms: number };

const ONE_AGENT = `agents = [{ id = "one", kind = "cli", command = "cat", timeout_ms = 3600000 }]`;

export async function startCountingGateway(configText = ONE_AGENT, env: Record<string, string> = {}) {
  const dataDir = await mkdtemp(path.join(tmpdir(), "sallyport-test-"));
  const main = path.join(dataDir, "worker.js");
  const entryPoints = [path.join(import.meta.dirname, "counted-worker.js")];
  await build({ entryPoints, outfile: main, bundle: true, format: "esm", external: ["cloudflare:*"] });
  const secrets = { ...env, SALLYPORT_ADMIN_TOKEN: "a".repeat(48), SALLYPORT_RUNNER_TOKEN: "r".repeat(48) };
  const worker = await startWorkerProcess(
    { manifest: { ...readManifest(), main }, port: 0, dataDir, secrets },
    () => {},
  );
  onTestFinished(async () => {
    await worker.kill();
    await rm(dataDir, { recursive: true, force: true, maxRetries: 3 });
  });
  const url = `http://127.0.0.1:${worker.port}`;
  const client = new SallyportClient({ url, token: secrets.SALLYPORT_ADMIN_TOKEN });
  const config = parseConfig(configText, "a.toml");
  await client.pushConfig(gatewayPart(config));

  /** Adds up the counts until the objects have stopped calling each other. */
  async function settle(quietMs: number) {
    const zero = () => ({ calls: 0, messages: 0, alarms: 0, read: 0, written: 0 });
    const sum = { Conversation: zero(), Pool: zero(), Ledger: zero() };
    for (let busy = true; busy;) {
      await sleep(quietMs);
      const counts = (await (await fetch(`${url}/counts`)).json()) as Record<string, Work>;
      busy = Object.values(counts).some(({ calls }) => calls > 0);
      for (const [object, total] of Object.entries(sum)) {
        for (const what of Object.keys(total)) total[what] += counts[object]?.[what] ?? 0;
      }
    }
    return sum;
  }

  /** What one of `times` calls of `work` costs, on average. */
  async function costOf(times: number, work: (index: number) => Promise<unknown>, quietMs = 1000): Promise<Cost> {
    await settle(quietMs);
    const began = performance.now();
    for (let index = 0; index < times; index++) await work(index);
    const each = (total: number) => Math.round((10 * total) / times) / 10;
    const ms = each(performance.now() - began);
    const sum = await settle(quietMs);
    for (const total of Object.values(sum)) for (const what of Object.keys(total)) total[what] = each(total[what]);
    return { ...sum, ms };
  }

  const { SALLYPORT_ADMIN_TOKEN: adminToken, SALLYPORT_RUNNER_TOKEN: runnerToken } = secrets;
  return { client, costOf, gateway: { url, config, adminToken, runnerToken, afterRestart: [] } as TestGateway };
}

export function printCosts(title: string, costs: Record<string, Cost>) {
  const rows = Object.entries(costs).flatMap(([name, { ms, ...objects }]) =>
    Object.entries(objects).map(([object, work]) => ({ [title]: name, ms, object, ...work })),
  );
  console.table(rows);
}

/** Calls `work` `times` times, `atOnce` of them side by side. */
export async function repeat(times: number, atOnce: number, work: () => Promise<unknown>) {
  let begun = 0;
  const worker = async () => {
    while (begun++ < times) await work();
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
}

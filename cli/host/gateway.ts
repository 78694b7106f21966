/** The gateway on this machine: the Worker that Cloudflare would run, in workerd, with its data in a folder. */
import { mkdir, rm } from "node:fs/promises";
import path from "node:path";
import { SallyportClient } from "#client/client.ts";
import { gatewayPart, type Config } from "#protocol/config/config.ts";
import { readManifest } from "./manifest.ts";
import { LOOPBACK } from "./messages.ts";
import { ADMIN_TOKEN, gatewaySecrets, type Env } from "./secrets.ts";
import { markInUse, refuseIfInUse } from "./state-lock.ts";
import { startWorkerProcess, type LogListener, type WorkerProcess } from "./worker-process.ts";

export interface HostOptions {
  config: Config;
  /** Holds both tokens, and the secrets that the config names. */
  env: Env;
  port: number;
  stateDir: string;
  onLog: LogListener;
}

export interface HostedGateway extends WorkerProcess {
  url: string;
  admin: SallyportClient;
}

export async function hostGateway({ config, env, port, stateDir, onLog }: HostOptions): Promise<HostedGateway> {
  const dataDir = path.resolve(stateDir, "gateway");
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  await refuseIfInUse(dataDir);
  await rm(path.join(dataDir, "tmp"), { recursive: true, force: true });
  const secrets = gatewaySecrets(config, env);
  const worker = await startWorkerProcess({ manifest: readManifest(), port, dataDir, secrets }, onLog);
  await markInUse(dataDir, worker.port);
  const url = `http://${LOOPBACK}:${worker.port}`;
  const admin = new SallyportClient({ url, token: env[ADMIN_TOKEN] ?? "" });
  try {
    await admin.pushConfig(gatewayPart(config));
  } catch (error) {
    await worker.kill();
    throw error;
  }
  return { ...worker, url, admin };
}

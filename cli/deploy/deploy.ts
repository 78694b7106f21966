/** Bucket, Worker with its secrets, then config. Every step may be repeated. */
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SallyportClient } from "#client/client.ts";
import { gatewayPart, type Config, type ConfigVersion } from "#protocol/config/config.ts";
import { SallyportError } from "#protocol/errors.ts";
import { refuseLoopbackOnCloudflare } from "../config/endpoints.ts";
import { readManifest } from "../host/manifest.ts";
import { ADMIN_TOKEN, gatewaySecretNames, gatewaySecrets, RUNNER_TOKEN, TOKENS } from "../host/secrets.ts";
import type { Project } from "../project/project.ts";
import { envWithTokens, readSaved, save, savedFile } from "../project/saved-gateways.ts";
import { EXIT } from "../terminal/failure.ts";
import { note } from "../terminal/output.ts";
import { ensureBucket } from "./bucket.ts";
import { Wrangler } from "./wrangler.ts";

export interface DeployOptions {
  name?: string;
  domain?: string;
  dryRun?: boolean;
}

export interface Deployment {
  worker: string;
  bucket: string;
  /** Names only. */
  secrets: string[];
  /** Absent after a dry run. */
  url?: string;
  config_version?: number;
}

const PUSH_TRIES = 30;
const PUSH_EVERY_MS = 2000;

async function signIn(wrangler: Wrangler, project: Project): Promise<void> {
  if (project.env.CLOUDFLARE_API_TOKEN || (await wrangler.ask(["whoami", "--json"])) !== undefined) return;
  if (process.stdin.isTTY) return wrangler.run(["login"]);
  const hint = "Set CLOUDFLARE_API_TOKEN and CLOUDFLARE_ACCOUNT_ID, or deploy from a terminal to sign in.";
  throw new SallyportError("unauthorized", "You are not signed in to Cloudflare.", hint);
}

/** New tokens would lock out every runner and client of a gateway that was deployed from somewhere else. */
async function refuseToReplaceTokens(wrangler: Wrangler, project: Project, worker: string): Promise<void> {
  const known = { ...readSaved(project, "cloudflare"), ...project.env };
  if (TOKENS.every((name) => known[name]) || !(await wrangler.ask(["secret", "list"]))?.includes(ADMIN_TOKEN)) return;
  throw new SallyportError(
    "conflict",
    `The Worker ${worker} has tokens already, and they are not in ${savedFile(project, "cloudflare")}.`,
    `Set ${ADMIN_TOKEN} and ${RUNNER_TOKEN}, to its tokens or to new ones, or choose another --name.`,
  );
}

/** From wrangler's record of what it did, a JSON object to a line. A custom domain is listed without a scheme. */
export function deployedUrl(record: string): string | undefined {
  const entries = record.split("\n").filter(Boolean);
  const targets = entries.flatMap((line) => (JSON.parse(line) as { targets?: string[] }).targets ?? []);
  return targets.find((target) => target.startsWith("https://"));
}

/** A new Worker, and a new secret, take some seconds to reach every data centre. */
async function pushWhenLive(client: SallyportClient, config: Config): Promise<ConfigVersion> {
  for (let tries = 1; ; tries++) {
    try {
      return await client.pushConfig(gatewayPart(config));
    } catch (error) {
      const refused = error instanceof SallyportError && error.status < 500 && error.code !== "unauthorized";
      if (refused || tries === PUSH_TRIES) throw error;
      if (tries === 1) note("Waiting for the Worker to answer.");
      await sleep(PUSH_EVERY_MS);
    }
  }
}

async function deployFrom(dir: string, project: Project, config: Config, options: DeployOptions): Promise<Deployment> {
  const manifest = readManifest();
  const worker = options.name ?? readSaved(project, "cloudflare").SALLYPORT_WORKER ?? manifest.name;
  const bucket = `${worker}-files`;
  const r2_buckets = manifest.r2_buckets.map(({ binding }) => ({ binding, bucket_name: bucket }));
  const wrangler = new Wrangler(dir, { ...manifest, name: worker, r2_buckets }, project.env);
  const domain = options.domain ? ["--domain", options.domain] : [];

  const unset = gatewaySecretNames(config).filter((name) => !project.env[name] && !TOKENS.includes(name));
  for (const name of unset) note(`warning: ${name} is not set here. The Worker keeps the value that it has, if any.`);
  const plan = { worker, bucket, secrets: gatewaySecretNames(config).filter((name) => !unset.includes(name)) };
  if (options.dryRun) {
    await wrangler.run(["deploy", "--dry-run", ...domain]);
    return plan;
  }

  await signIn(wrangler, project);
  await refuseToReplaceTokens(wrangler, project, worker);
  const env = envWithTokens(project, "cloudflare");
  save(project, "cloudflare", { SALLYPORT_WORKER: worker });
  await ensureBucket(wrangler, bucket, config.limits);
  const record = path.join(dir, "record.jsonl");
  const secrets = wrangler.writeFile("secrets.json", gatewaySecrets(config, env));
  await wrangler.run(["deploy", "--secrets-file", secrets, ...domain], { WRANGLER_OUTPUT_FILE_PATH: record });

  const url =
    config.gateway.public_url ??
    (options.domain ? `https://${options.domain}` : deployedUrl(readFileSync(record, "utf8")));
  if (!url) throw new Error("The Worker has no address. Give --domain, or set gateway.public_url.");
  save(project, "cloudflare", { SALLYPORT_URL: url });
  const { version } = await pushWhenLive(new SallyportClient({ url, token: env[ADMIN_TOKEN] ?? "" }), config);
  return { ...plan, url, config_version: version };
}

export async function deploy(project: Project, config: Config, options: DeployOptions): Promise<Deployment> {
  refuseLoopbackOnCloudflare(project.configFile, config);
  const dir = mkdtempSync(path.join(tmpdir(), "sallyport-deploy-"));
  // The folder holds secrets, so it goes even after Ctrl-C.
  process.once("exit", () => rmSync(dir, { recursive: true, force: true }));
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(EXIT.cancelled));
  return deployFrom(dir, project, config, options);
}

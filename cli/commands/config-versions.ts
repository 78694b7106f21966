/** The gateway's copy of the config: `config push`, `history` and `rollback`. */
import type { Command } from "commander";
import type { SallyportClient } from "#client/client.ts";
import { gatewayPart, type GatewayConfig } from "#protocol/config/config.ts";
import type { ConfigRecord, StoredConfig } from "#protocol/directory.ts";
import { SallyportError } from "#protocol/errors.ts";
import { changesTo, configInForce } from "../config/in-force.ts";
import { describeChange } from "../config/diff.ts";
import { connect } from "../project/connection.ts";
import { loadConfig, openProject } from "../project/project.ts";
import { answer, note, print, printTable } from "../terminal/output.ts";
import { subcommand, wholeNumber, type CommonOptions } from "./define.ts";

interface PushOptions extends CommonOptions {
  dryRun?: boolean;
}

async function replace(client: SallyportClient, config: GatewayConfig, options: PushOptions): Promise<void> {
  const current = await configInForce(client);
  const changes = changesTo(current, config);
  const { version, changed } = options.dryRun
    ? { version: current?.version ?? 0, changed: false }
    : await client.pushConfig(config);
  answer(options, { version, changed, changes }, () => {
    for (const change of changes) print(describeChange(change));
    note(changed ? `Version ${version} is in force.` : `Nothing was changed: version ${version} stays in force.`);
  });
}

function push(options: PushOptions): Promise<void> {
  const config = gatewayPart(loadConfig(openProject(options)));
  return replace(connect(options), config, options);
}

async function versions(client: SallyportClient): Promise<ConfigRecord[]> {
  const history = await client.request<{ versions: ConfigRecord[] }>("GET", "/api/config/versions");
  return history.versions.toSorted((a, b) => b.version - a.version);
}

async function history(options: CommonOptions): Promise<void> {
  const records = await versions(connect(options));
  const rows = records.map(({ version, created_at, by }) => [version, created_at, by]);
  answer(options, { versions: records }, () => printTable(["version", "pushed", "by"], rows, "Nothing was pushed."));
}

async function rollback(named: number | undefined, options: PushOptions): Promise<void> {
  const client = connect(options);
  const version = named ?? (await versions(client))[1]?.version;
  if (version === undefined) throw new SallyportError("not_found", "The gateway has no earlier config.");
  const { config } = await client.request<StoredConfig>("GET", "/api/config", { query: { version } });
  await replace(client, config, options);
  if (!options.dryRun)
    note(`${options.config} is as it was, and the next push or start of the gateway applies it again.`);
}

export function addConfigVersions(config: Command): void {
  const dryRun = ["--dry-run", "only show what would change"] as const;
  subcommand(config, "push", "Give the gateway its part of the config, and show what changes", [
    "config push --dry-run",
    "config push",
  ])
    .option(...dryRun)
    .action(push);
  subcommand(config, "history", "List the versions that the gateway keeps", ["config history"]).action(history);
  subcommand(config, "rollback", "Put an earlier version in force again", ["config rollback", "config rollback 7"])
    .argument("[version]", "the version (default: the one before the current)", wholeNumber(1, 2 ** 31))
    .option(...dryRun)
    .action(rollback);
}

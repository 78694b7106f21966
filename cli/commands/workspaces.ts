import { type Command, Option } from "commander";
import type { askWorkspaces, WorkspaceFilter, WorkspaceInfo } from "#runner/workspaces.ts";
import { PACKAGE_ROOT } from "../host/package-root.ts";
import { loadConfig, openProject } from "../project/project.ts";
import { EXIT } from "../terminal/failure.ts";
import { answer, type Cell, note, print, printTable } from "../terminal/output.ts";
import { type CommonOptions, subcommand } from "./define.ts";

type Options = CommonOptions & WorkspaceFilter;

const HELP = `
These ask the runner that uses the state folder. If none is running, they do the work themselves.`;

async function ask<Name extends "list" | "prepare" | "clear">(
  name: Name,
  options: Options,
): ReturnType<typeof askWorkspaces<Name>> {
  const [{ askWorkspaces }, { createLogger }] = await Promise.all([
    import("#runner/workspaces.ts"),
    import("../serve/log.ts"),
  ]);
  const project = openProject(options);
  const { env, stateDir } = project;
  const { agent, repo, kind } = options;
  const host = { env, stateDir, packageRoot: PACKAGE_ROOT, logger: createLogger(false) };
  return askWorkspaces(host, loadConfig(project), name, { agent, repo, kind });
}

function row({ kind, repo, agent, branch, commit, session, megabytes, copies, used_at }: WorkspaceInfo): Cell[] {
  const holds = session ?? [branch, commit?.slice(0, 12)].filter(Boolean).join(" ");
  return [kind, repo, agent, holds || undefined, `${megabytes} MB`, copies || undefined, used_at];
}

async function list(options: Options): Promise<void> {
  const listed = await ask("list", options);
  answer(options, listed, () => {
    const heads = ["kind", "repository", "agent", "holds", "size", "copies", "used"];
    printTable(heads, listed.workspaces.map(row), "This runner has no such workspace.");
    note(`The cache holds ${listed.used_mb} MB of ${listed.cache_mb} MB (runner.cache_mb).`);
    if (listed.layers_mb) note(`Copies of sessions' layers take another ${listed.layers_mb} MB in the state folder.`);
  });
}

async function prepare(options: Options): Promise<void> {
  note("Preparing. A first clone and install may take minutes.");
  const prepared = await ask("prepare", options);
  answer(options, { prepared }, () => {
    for (const { agent, repo, commit, error } of prepared) {
      print(
        `${agent}: ${repo} ${error ? `is not prepared.\n${error}` : `is ready${commit ? ` at ${commit.slice(0, 12)}` : ""}.`}`,
      );
    }
  });
  if (prepared.some(({ error }) => error)) process.exitCode = EXIT.failed;
}

async function clear(options: Options): Promise<void> {
  const removed = await ask("clear", options);
  const megabytes = removed.reduce((sum, each) => sum + each.megabytes * (1 + each.copies), 0);
  answer(options, { removed }, () => print(`Removed ${removed.length} from the cache, ${megabytes} MB in all.`));
}

export function addWorkspaces(program: Command): void {
  const workspaces = program
    .command("workspaces")
    .description("List, prepare and clear this runner's cached workspaces");
  const add = (usage: string, description: string, examples: string[]): Command =>
    subcommand(workspaces, usage, description, examples)
      .option("--agent <id>", "only this agent's")
      .option("--repo <repo>", "only this repository's")
      .addHelpText("after", HELP);
  const kind = (): Option => new Option("--kind <kind>", "only this kind").choices(["clone", "prepared", "session"]);
  add("list", "List clones, prepared workspaces and sessions' own", ["workspaces list"]).addOption(kind()).action(list);
  add("prepare", "Fetch and install now, and report what fails", [
    "workspaces prepare",
    "workspaces prepare --repo acme/app",
  ]).action(prepare);
  add("clear", "Remove them. Sessions keep what is saved at the gateway, but not ignored files or HOME", [
    "workspaces clear --kind prepared",
  ])
    .addOption(kind())
    .addHelpText("after", "The runner's copies of sessions' layers go too, but are not in the total that it prints.")
    .action(clear);
}

import type { Command } from "commander";
import type { Loaded } from "#runner/adapters/plugins/plugins.ts";
import { openProject } from "../project/project.ts";
import { answer, note, print, printTable } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";

function show(options: CommonOptions, loaded: readonly Loaded[]): void {
  const adapters = loaded.map((each) => ({
    package: each.package,
    ...("plugin" in each ? { name: each.name, capabilities: each.plugin.capabilities } : { problem: each.problem }),
  }));
  const rows = adapters.map((each) =>
    "name" in each ? [each.name, each.package, each.capabilities.join(", ")] : ["(broken)", each.package, each.problem],
  );
  answer(options, { adapters }, () => printTable(["name", "package", "capabilities"], rows, "No adapters were added."));
}

async function add(spec: string, options: CommonOptions): Promise<void> {
  const { addPlugin } = await import("#runner/adapters/plugins/install.ts");
  show(options, await addPlugin(openProject(options).stateDir, spec));
  note('Give an agent kind = "plugin" and adapter = "<name>", and restart the runner.');
}

async function list(options: CommonOptions): Promise<void> {
  const { loadPlugins } = await import("#runner/adapters/plugins/plugins.ts");
  show(options, await loadPlugins(openProject(options).stateDir));
}

async function remove(name: string, options: CommonOptions): Promise<void> {
  const { removePlugin } = await import("#runner/adapters/plugins/install.ts");
  const removed = await removePlugin(openProject(options).stateDir, name);
  answer(options, { removed }, () => print(`Removed ${removed}. A runner keeps it until it is restarted.`));
}

export function addAdapters(program: Command): void {
  const adapters = program.command("adapters").description("Manage this runner's outside adapters");
  subcommand(adapters, "add <package-or-folder>", "Install one. It runs in the runner, with the runner's rights", [
    "adapters add ./my-adapter",
  ]).action(add);
  subcommand(adapters, "list", "List them", ["adapters list"]).action(list);
  subcommand(adapters, "remove <name>", "Uninstall one", ["adapters remove droid"]).action(remove);
}

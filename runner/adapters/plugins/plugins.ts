/** Outside adapters: npm packages in a folder of the runner's state. They run with the runner's own rights. */
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import type { AgentOfKind } from "#protocol/config/coding-agent.ts";
import { nameSchema } from "#protocol/config/fields.ts";
import { capabilitySchema } from "#protocol/config/kinds.ts";
import { messageOf } from "#protocol/errors.ts";
import type { Adapter } from "../adapter.ts";
import type { Plugin } from "../api.ts";
import { host } from "../coding/host.ts";

/** Lies among the packages, so that Node finds each by its name and by its own rules. */
export const LOADER = { file: "load.mjs", source: "export default (name) => import(name);\n" };

export type Loaded = { package: string } & ({ plugin: Plugin; name: string } | { problem: string });

const method = z.custom((value) => typeof value === "function", "must be a function");
const moduleSchema = z.object({
  default: z.object({
    name: nameSchema,
    capabilities: z.array(capabilitySchema),
    traits: method.optional(),
    launch: method,
    turn: method,
  }),
});
const manifestSchema = z.object({ dependencies: z.record(z.string(), z.string()).default({}) });

export function pluginFolder(stateDir: string): string {
  return join(stateDir, "adapters");
}

/** What each package was installed from, by its name. */
export async function installedPackages(folder: string): Promise<Record<string, string>> {
  const file = join(folder, "package.json");
  return existsSync(file) ? manifestSchema.parse(JSON.parse(await readFile(file, "utf8"))).dependencies : {};
}

async function load(folder: string, name: string): Promise<Loaded> {
  try {
    const loader = (await import(pathToFileURL(join(folder, LOADER.file)).href)) as {
      default: (name: string) => Promise<{ default: Plugin }>;
    };
    const module = await loader.default(name);
    const checked = moduleSchema.safeParse(module);
    if (checked.success) return { package: name, plugin: module.default, name: checked.data.default.name };
    return { package: name, problem: `Its default export is not an adapter.\n${z.prettifyError(checked.error)}` };
  } catch (error) {
    return { package: name, problem: messageOf(error) };
  }
}

/** A package that does not load stops only the agents that need it. */
export async function loadPlugins(stateDir: string): Promise<Loaded[]> {
  const folder = pluginFolder(stateDir);
  return Promise.all(Object.keys(await installedPackages(folder)).map((name) => load(folder, name)));
}

/** Kept, since warm containers are thrown away when their adapter changes. */
const hosted = new WeakMap<Plugin, Adapter<AgentOfKind<"plugin">>>();

export async function pluginAdapter(
  agent: AgentOfKind<"plugin">,
  stateDir: string,
): Promise<Adapter<AgentOfKind<"plugin">>> {
  const { adapter: name, capabilities } = agent;
  const loaded = await loadPlugins(stateDir);
  const [plugin] = loaded.flatMap((each) => ("plugin" in each && each.name === name ? each.plugin : []));
  if (!plugin) {
    const broken = loaded.flatMap((each) =>
      "problem" in each ? ` ${each.package} did not load: ${each.problem}` : [],
    );
    throw new Error(
      `This runner has no adapter named ${name}. Run \`sallyport adapters add\`, and restart it.${broken.join("")}`,
    );
  }
  const lacking = capabilities.filter(
    (promised) => promised !== "cancellation" && !plugin.capabilities.includes(promised),
  );
  if (lacking.length > 0)
    throw new Error(`The adapter ${name} lacks ${lacking.join(", ")}, which \`capabilities\` promises.`);
  const adapter = hosted.get(plugin) ?? host<AgentOfKind<"plugin">>(plugin);
  hosted.set(plugin, adapter);
  return adapter;
}

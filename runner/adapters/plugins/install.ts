/** Changes what is installed, with the user's own npm, so that its registry and sign-in apply. */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import { installedPackages, type Loaded, LOADER, loadPlugins, pluginFolder } from "./plugins.ts";

async function npm(folder: string, verb: "install" | "uninstall", spec: string): Promise<void> {
  const flags = ["--prefix", folder, "--ignore-scripts", "--save-exact", "--no-audit", "--no-fund", "--loglevel=error"];
  await promisify(execFile)("npm", [verb, ...flags, "--", spec], { cwd: folder }).catch((error: unknown) => {
    throw new SallyportError("invalid_request", `npm could not ${verb} ${spec}.\n${messageOf(error)}`);
  });
}

/** A folder is linked, not copied. What turns out not to be an adapter is taken out again. */
export async function addPlugin(stateDir: string, spec: string): Promise<readonly Loaded[]> {
  const folder = pluginFolder(stateDir);
  const isLocal = /^\.{0,2}\//.test(spec) || existsSync(join(spec, "package.json"));
  if (isLocal && !existsSync(spec.endsWith(".tgz") ? spec : join(spec, "package.json"))) {
    throw new SallyportError("invalid_request", `${spec} is not a folder with a package.json.`);
  }
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writeFile(join(folder, LOADER.file), LOADER.source);
  const before = await installedPackages(folder);
  await npm(folder, "install", isLocal ? resolve(spec) : spec);
  const loaded = await loadPlugins(stateDir);
  for (const added of loaded.filter((each) => !(each.package in before))) {
    const twin = loaded.find(
      (other) => other !== added && "name" in other && "name" in added && other.name === added.name,
    );
    const problem = "problem" in added ? added.problem : twin && `${twin.package} already has its name.`;
    if (!problem) continue;
    await npm(folder, "uninstall", added.package);
    throw new SallyportError("invalid_request", `${added.package} was not added. ${problem}`);
  }
  return loaded;
}

export async function removePlugin(stateDir: string, name: string): Promise<string> {
  const loaded = await loadPlugins(stateDir);
  const found = loaded.find((each) => each.package === name || ("name" in each && each.name === name));
  if (!found) throw new SallyportError("not_found", `No adapter is called ${name}.`, "See `sallyport adapters list`.");
  await npm(pluginFolder(stateDir), "uninstall", found.package);
  return found.package;
}

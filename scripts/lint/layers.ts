/** An oxlint plugin that keeps each folder to the imports that docs/architecture.md allows it. Type imports count too. */
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";

const ROOT = path.resolve(import.meta.dirname, "../..");

/** Folders that are not listed (scripts, test) may import anything. */
const MAY_IMPORT: Record<string, readonly string[]> = {
  protocol: [],
  gateway: ["protocol"],
  multiplexer: [],
  runner: ["protocol", "multiplexer"],
  containers: ["protocol", "multiplexer"],
  recipes: [],
  client: ["protocol"],
  cli: ["protocol", "client", "runner"],
  console: ["protocol", "client"],
  integrations: ["protocol"],
};

/**
 * The folders and files directly inside a top-level folder, in layers from the top down. Each may import from itself and
 * from lower layers, and not from its neighbours in the same layer. No import in such a folder may close a cycle.
 */
const LAYERS: Record<string, readonly (readonly string[])[]> = {
  gateway: [
    ["worker.ts"],
    ["api"],
    ["schedules.ts"],
    ["submit.ts"],
    ["objects"],
    ["executors", "exits", "diagnostics.ts"],
    ["conversation", "upstreams"],
    ["admission"],
    ["directory"],
    ["ledger", "pool", "channels"],
    ["artifacts", "durable", "markdown"],
    [
      "env.ts",
      "signer.ts",
      "text.ts",
      "time.ts",
      "log.ts",
      "outbound.ts",
      "crypto.ts",
      "standard-webhook.ts",
      "zod-setup.ts",
    ],
    ["model"],
  ],
  runner: [
    ["runner.ts"],
    ["attempt", "workspaces.ts", "prune.ts"],
    ["agents"],
    ["sessions", "tools", "health.ts", "relay"],
    ["workspace"],
    ["files", "forges"],
    ["sandbox", "link"],
    ["images"],
    ["adapters", "egress", "state.ts"],
    ["host.ts", "control.ts", "config-hash.ts"],
  ],
};

function placeOf(file: string): string[] {
  return path.relative(ROOT, file).split(path.sep);
}

/** The file that one of our own imports names, or nothing for a package. */
function resolveImport(file: string, specifier: string): string | undefined {
  if (specifier.startsWith("#")) return path.join(ROOT, specifier.slice(1));
  return specifier.startsWith(".") ? path.resolve(path.dirname(file), specifier) : undefined;
}

function innerViolation(top: string, from: string, to: string): string | undefined {
  const layers = LAYERS[top];
  if (!layers || from === to) return undefined;
  const depthOf = (name: string): number => layers.findIndex((layer) => layer.includes(name));
  const unlisted = [from, to].find((name) => depthOf(name) < 0);
  if (unlisted) return `${top}/${unlisted} needs a layer in scripts/lint/layers.ts`;
  return depthOf(to) > depthOf(from) ? undefined : `${top}/${from} may not import ${top}/${to}, which is not below it`;
}

/** Says why `file` may not import `specifier`, or nothing if it may. */
export function layerViolation(file: string, specifier: string): string | undefined {
  const [from = "", fromPart = ""] = placeOf(file);
  const allowed = MAY_IMPORT[from];
  if (!allowed) return undefined;
  if (from === "protocol" && specifier.startsWith("node:")) return "protocol/ does no I/O and runs everywhere";
  const target = resolveImport(file, specifier);
  if (!target) return undefined;
  const [to = "", toPart = ""] = placeOf(target);
  if (to === from) return innerViolation(from, fromPart, toPart);
  return to === "package.json" || allowed.includes(to) ? undefined : `${from}/ may not import ${to}/`;
}

const SPECIFIER = /(?:\bfrom |^import |\bimport\()"([^"]+)"/gm;
const importsByFile = new Map<string, string[]>();

function importsOf(file: string): string[] {
  const known = importsByFile.get(file);
  if (known) return known;
  const text = existsSync(file) ? readFileSync(file, "utf8") : "";
  const found = [...text.matchAll(SPECIFIER)].flatMap(([, specifier = ""]) => resolveImport(file, specifier) ?? []);
  importsByFile.set(file, found);
  return found;
}

/** Names the files of the shortest cycle that this import closes, or nothing. oxlint's own rule passes over types. */
export function cycleViolation(file: string, specifier: string, imports = importsOf): string | undefined {
  const target = resolveImport(file, specifier);
  if (!target || !LAYERS[placeOf(file)[0] ?? ""]) return undefined;
  const ways = new Map([[target, [file, target]]]);
  for (const [reached, way] of ways) {
    if (reached === file) return `Import cycle: ${way.map((each) => placeOf(each).join("/")).join(" → ")}`;
    for (const next of imports(reached)) if (!ways.has(next)) ways.set(next, [...way, next]);
  }
  return undefined;
}

interface ImportingNode {
  source?: { value?: unknown } | null;
}

interface RuleContext {
  filename: string;
  report(problem: { node: ImportingNode; message: string }): void;
}

function create(context: RuleContext): Record<string, (node: ImportingNode) => void> {
  const check = (node: ImportingNode): void => {
    const specifier = node.source?.value;
    if (typeof specifier !== "string") return;
    const message = layerViolation(context.filename, specifier) ?? cycleViolation(context.filename, specifier);
    if (message) context.report({ node, message });
  };
  return {
    ImportDeclaration: check,
    ImportExpression: check,
    ExportNamedDeclaration: check,
    ExportAllDeclaration: check,
    TSImportType: check,
  };
}

export default { meta: { name: "sallyport" }, rules: { layers: { create } } };

/** An oxlint plugin that keeps each top-level folder to the imports that docs/architecture.md allows it. */
import path from "node:path";

const ROOT = path.resolve(import.meta.dirname, "../..");

/** Folders that are not listed (scripts, test) may import anything. */
const MAY_IMPORT: Record<string, readonly string[]> = {
  protocol: [],
  gateway: ["protocol"],
  runner: ["protocol"],
  containers: ["protocol"],
  recipes: [],
  client: ["protocol"],
  cli: ["protocol", "client", "runner"],
  console: ["protocol", "client"],
  integrations: ["protocol"],
};

function topFolder(file: string): string {
  return path.relative(ROOT, file).split(path.sep)[0] ?? "";
}

/** Says why `file` may not import `specifier`, or nothing if it may. */
export function layerViolation(file: string, specifier: string): string | undefined {
  const from = topFolder(file);
  const allowed = MAY_IMPORT[from];
  if (!allowed) return undefined;
  if (from === "protocol" && specifier.startsWith("node:")) return "protocol/ does no I/O and runs everywhere";
  if (!/^[.#]/.test(specifier)) return undefined;
  const target = specifier.startsWith("#")
    ? path.join(ROOT, specifier.slice(1))
    : path.resolve(path.dirname(file), specifier);
  const to = topFolder(target);
  if (to === from || to === "package.json" || allowed.includes(to)) return undefined;
  return `${from}/ may not import ${to}/`;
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
    const message = typeof specifier === "string" ? layerViolation(context.filename, specifier) : undefined;
    if (message) context.report({ node, message });
  };
  return {
    ImportDeclaration: check,
    ImportExpression: check,
    ExportNamedDeclaration: check,
    ExportAllDeclaration: check,
  };
}

export default { meta: { name: "sallyport" }, rules: { layers: { create } } };

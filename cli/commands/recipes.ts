import path from "node:path";
import { Option, type Command } from "commander";
import { shippedRecipes } from "../config/recipes.ts";
import { junit } from "../recipes/junit.ts";
import { loadRecipe } from "../recipes/recipe.ts";
import { scaffold } from "../recipes/scaffold.ts";
import type { Check } from "../recipes/smoke.ts";
import { createLogger } from "../serve/log.ts";
import { EXIT } from "../terminal/failure.ts";
import { answer, note, print, printTable, type Cell } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";

interface CheckOptions extends CommonOptions {
  junit?: boolean;
}

function list(options: CommonOptions): void {
  const recipes = shippedRecipes().map((name) => {
    const { agent, smoke } = loadRecipe(name);
    const check = smoke.message === undefined ? "entry points" : "run";
    return { name, kind: agent.kind, smoke: check, description: agent.description };
  });
  const rows = recipes.map((recipe) => Object.values(recipe));
  answer(options, { recipes }, () => printTable(["name", "kind", "smoke", "description"], rows, "None is shipped."));
}

function create(folder: string, options: CommonOptions & { from?: string }): void {
  scaffold(folder, options.from);
  const recipe = `./${path.relative(path.dirname(options.config), folder)}`;
  const id = path
    .basename(path.resolve(folder))
    .toLowerCase()
    .replaceAll(/[^a-z0-9]+/g, "-");
  answer(options, { folder: path.resolve(folder) }, () => {
    print(`Made ${folder}. Check it with \`sallyport recipes smoke ./${path.relative(".", folder)}\`.`);
    print(`Add this to ${options.config}:\n\n[[agents]]\nid = "${id}"\nrecipe = ${JSON.stringify(recipe)}`);
  });
}

function printChecks(checks: Check[]): void {
  const row = (each: Check): Cell[] => [each.recipe, each.check, each.passed ? "passed" : "FAILED", each.seconds];
  printTable(["recipe", "check", "result", "seconds"], checks.map(row), "There was nothing to build or check.");
  for (const { recipe, check, passed, detail } of checks) if (!passed) note(`\n${recipe}, ${check}:\n${detail}`);
}

async function runChecks(names: string[], options: CheckOptions, buildOnly: boolean): Promise<void> {
  const recipes = (names.length > 0 ? names : shippedRecipes()).map(loadRecipe);
  const { checkRecipes } = await import("../recipes/smoke.ts");
  const stopping = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stopping.abort());
  const checks = await checkRecipes(recipes, { buildOnly, logger: createLogger(false), signal: stopping.signal });
  answer(options, { checks }, () => (options.junit ? print(junit(checks)) : printChecks(checks)));
  if (checks.some(({ passed }) => !passed)) process.exitCode = EXIT.failed;
}

export function addRecipes(program: Command): void {
  const recipes = program.command("recipes").description("List, make, build and check recipes");
  subcommand(recipes, "list", "List the shipped recipes", ["recipes list"]).action(list);
  subcommand(recipes, "new <folder>", "Make a recipe to start from", [
    "recipes new report",
    "recipes new charts --from csv-chart",
  ])
    .option("--from <recipe>", "copy this recipe")
    .action(create);
  subcommand(recipes, "build <recipes...>", "Build recipes' images, ahead of a runner", [
    "recipes build claude-cli ./report",
  ]).action((names: string[], options: CheckOptions) => runChecks(names, options, true));
  subcommand(recipes, "smoke [recipes...]", "Build and check recipes, with no key or model (default: all shipped)", [
    "recipes smoke csv-chart ./report",
    "recipes smoke --junit > recipes.xml",
  ])
    .addOption(new Option("--junit", "print JUnit XML").conflicts("json"))
    .action((names: string[], options: CheckOptions) => runChecks(names, options, false));
}

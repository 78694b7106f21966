/**
 * Every toml block of the manual is checked key by key. A block may be a fragment, so what it refers to need not
 * exist, and it may hold an agent's keys alone. One that begins with a comment naming recipe.toml is a whole recipe.
 * A `toml other` block is some other program's.
 */
import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { checkKeys } from "#cli/config/load.ts";
import { isTable, keyName, type Table } from "#cli/config/problems.ts";
import { parseToml } from "#cli/config/toml.ts";
import { PACKAGE_ROOT } from "#cli/host/package-root.ts";
import { configSchema } from "#protocol/config/config.ts";

const examples = globSync(["README.md", "docs/**/*.md", "recipes/*/README.md"], { cwd: PACKAGE_ROOT }).flatMap(
  (page) => {
    const text = readFileSync(path.join(PACKAGE_ROOT, page), "utf8");
    return [...text.matchAll(/^ *```toml\n(.*?)^ *```/gms)].map((match) => ({
      place: `${page}:${text.slice(0, match.index).split("\n").length}`,
      toml: match[1]!,
    }));
  },
);

/** A recipe in the reader's own folder is not here to be read, so a plain one stands in for it. */
function withStandInRecipes(document: Table): Table {
  if (!Array.isArray(document.agents)) return document;
  const isOwn = (agent: unknown) => isTable(agent) && typeof agent.recipe === "string" && agent.recipe.includes("/");
  const agents = document.agents.map((agent) => (isOwn(agent) ? { ...agent, recipe: "media-brief-demo" } : agent));
  return { ...document, agents };
}

function asConfig(written: Table, isRecipe: boolean): Table {
  if (isRecipe) return { agents: [{ id: "example", ...written }] };
  if (isTable(written.agents)) return asConfig(written.agents, false);
  if (Object.keys(written).every((key) => key in configSchema.shape)) return written;
  return {
    agents: [{ id: "example", ...(!written.kind && !written.recipe && { kind: "cli", command: "cat" }), ...written }],
  };
}

test("the manual has examples", () => {
  expect(examples.length).toBeGreaterThan(3);
});

test.each(examples)("$place", ({ place, toml }) => {
  const document = asConfig(parseToml(toml, place), /^ *#.*recipe\.toml/.test(toml));
  const { problems } = checkKeys(withStandInRecipes(document), PACKAGE_ROOT);
  expect(problems.map((problem) => `${keyName(problem.path)}: ${problem.message}`)).toEqual([]);
});

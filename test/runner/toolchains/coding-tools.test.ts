/** The programs that every coding agent's image has. */
import { readFileSync } from "node:fs";
import path from "node:path";
import { afterAll, expect, test } from "vitest";
import { resolveAgent, shippedRecipes } from "#cli/config/recipes.ts";
import { agentSchema } from "#protocol/config/agent.ts";
import { docker } from "#test/support/runner.ts";
import { configOf, type Harness, shell, startHarness } from "../harness.ts";

function agentOf(recipe: string, keys: object = {}) {
  return resolveAgent({ id: "coder", recipe, ...keys }, ".", (key, message) => expect.fail(`${key}: ${message}`))!;
}

let it: Harness | undefined;
afterAll(() => it?.stop());

test("every coding recipe starts from the one image that has them", () => {
  const coding = shippedRecipes()
    .filter((recipe) => agentOf(recipe).build)
    .map((recipe) => agentSchema.parse(agentOf(recipe)))
    .filter((agent) => "permissions" in agent);
  expect(coding.length).toBeGreaterThan(10);
  for (const { build } of coding) {
    const dockerfile = readFileSync(path.join(build!, "Dockerfile"), "utf8");
    expect(dockerfile.match(/^FROM .*/gm), build).toEqual(["FROM ${SALLYPORT_CODING_BASE}"]);
  }
});

test("two recipes share their layers, and keep them beside an agent's own packages", { timeout: 900_000 }, async () => {
  const imageOf = (recipe: string, keys?: object) => {
    const { build, apt } = agentOf(recipe, keys);
    return { build, apt };
  };
  const agents = [shell("claude", imageOf("claude-cli", { apt: ["hello"] })), shell("codex", imageOf("codex-cli"))];
  const { gateway } = (it = await startHarness(configOf(agents)));
  const message = `set -e
    printf '#include <stdio.h>\nint main() { puts("{\\\\"tide\\\\": \\\\"high\\\\"}"); }' > tide.c
    make -s tide; ./tide | jq -r .tide | rg high
    python3 -m venv v; v/bin/pip --version | cut -c-3; pip --version | cut -c-3
    command -v hello || true`;
  const runs = [await gateway.run("claude", { message }), await gateway.run("codex", { message })];
  expect(runs.map(({ text }) => text)).toEqual(["high\npip\npip\n/usr/bin/hello", "high\npip\npip"]);

  const layersOf = (image: string) => docker("inspect", "--format", '{{join .RootFS.Layers " "}}', image).split(" ");
  const [claude, codex] = runs.map(({ sandbox }) => layersOf(sandbox!.image_id));
  // The last is Codex itself.
  expect(claude!.slice(0, codex!.length - 1)).toEqual(codex!.slice(0, -1));
});

import { appendFileSync, existsSync, mkdirSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { shippedRecipes } from "#cli/config/recipes.ts";
import { loadRecipe } from "#cli/recipes/recipe.ts";
import { makeFolder } from "#test/support/cli.ts";
import { startService } from "#test/support/http-service.ts";

const folder = makeFolder();
afterAll(() => folder.remove());

function writeRecipe(name: string, toml: string) {
  mkdirSync(folder.path(name));
  folder.write(`${name}/recipe.toml`, toml);
}

test("every shipped recipe loads, and declares a check", () => {
  for (const { name, smoke } of shippedRecipes().map(loadRecipe)) {
    expect(smoke.entry_points.length > 0 || smoke.message !== undefined, name).toBe(true);
  }
});

test("a new recipe passes its own check, and is never written over", async () => {
  expect((await folder.run(["recipes", "new", "report"])).stdout).toContain('recipe = "./report"');
  appendFileSync(folder.path("report/run.sh"), "# mine\n");
  expect(await folder.run(["recipes", "new", "report"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("not empty"),
  });
  const { checks } = await folder.json(["recipes", "smoke", "./report"]);
  expect(checks).toMatchObject(["build", "entry points", "run"].map((check) => ({ check, passed: true })));
}, 180_000);

test("an entry point may write where a run may", async () => {
  writeRecipe("writer", `kind = "cli"\ncommand = "cat"\nsmoke.entry_points = [["sh", "-c", "touch ~/a /tmp/b c"]]`);
  const { checks } = await folder.json(["recipes", "smoke", "./writer"]);
  expect(checks.at(-1)).toMatchObject({ check: "entry points", passed: true });
}, 180_000);

test("a copy of a recipe that shares a Dockerfile gets its own", async () => {
  await folder.json(["recipes", "new", "mine", "--from", "claude-bedrock"]);
  expect(loadRecipe(folder.path("mine")).agent).toMatchObject({ kind: "claude-cli", build: folder.path("mine") });
  expect(existsSync(folder.path("mine/Dockerfile"))).toBe(true);
});

test("failures are reported as JUnit, and a run reaches neither the real service nor the real key", async () => {
  const real = await startService();
  writeRecipe("broken", `kind = "cli"\ncommand = "cat"\nsmoke.entry_points = [["sh", "-c", "echo '<gone>'; exit 3"]]`);
  writeRecipe(
    "wrong",
    `kind = "artifact-cli"
    command = "sh"
    args = ["-c", 'curl -s "$API/ping" "$API/other"; echo "$TOKEN" | rev >&2']
    brokers.API = { url = "${real.url}", from_env = "REAL_KEY" }
    secrets.TOKEN = { from_env = "REAL_KEY", expose = true }
    [smoke]
    message = "x"
    reply = "pong"
    artifacts = { "a.png" = "image/png" }
    answers."GET /ping" = "pong"`,
  );
  const { code, stdout } = await folder.run(["recipes", "smoke", "--junit", "./broken", "./wrong"], {
    env: { REAL_KEY: "real-secret" },
  });
  real.stop();
  expect([code, real.requests]).toEqual([1, []]);
  for (const text of [
    'tests="4" failures="2"',
    "&lt;gone&gt;",
    "No a.png came back",
    "smoke.answers has no",
    "pu-edam",
  ]) {
    expect(stdout).toContain(text);
  }
  expect(stdout).not.toMatch(/reply lacks|terces/);
}, 180_000);

test("a mistaken name or [smoke] table is named", () => {
  writeRecipe("vague", 'kind = "cli"\ncommand = "cat"\nsmoke.message = "x"');
  expect(() => loadRecipe(folder.path("vague"))).toThrow("what is expected of it");
  expect(() => loadRecipe("csv-chrat")).toThrow("csv-chart");
});

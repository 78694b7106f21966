/** The folder that `recipes new` makes. */
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { SallyportError } from "#protocol/errors.ts";
import { RECIPE_FILE } from "../config/recipes.ts";
import { folderOf, loadRecipe } from "./recipe.ts";

const STARTER = {
  [RECIPE_FILE]: `description = "Says what it was told, in capitals"
kind = "artifact-cli"
command = "run.sh"
copy = ["run.sh"]
# To install programs: apt = ["jq"]. Or add a Dockerfile here and: build = "."

[smoke]
entry_points = [["sh", "-n", "/recipe/run.sh"]]
message = "hello"
reply = "Here is your report."
artifacts = { "report.txt" = "text/plain" }
`,
  "run.sh": `#!/bin/sh
# The task comes on stdin, stdout is the reply, and files in $SALLYPORT_ARTIFACT_DIR go back with it.
set -eu
tr a-z A-Z > "$SALLYPORT_ARTIFACT_DIR/report.txt"
echo "Here is your report."
`,
};

function copyRecipe(from: string, folder: string): void {
  const source = folderOf(from);
  const { agent } = loadRecipe(from);
  cpSync(source, folder, { recursive: true });
  if (!("build" in agent) || !agent.build || !path.relative(source, agent.build).startsWith("..")) return;
  // It shares another recipe's Dockerfile, which would not be found from the new place.
  cpSync(agent.build, folder, { recursive: true, force: false });
  const file = path.join(folder, RECIPE_FILE);
  writeFileSync(file, readFileSync(file, "utf8").replace(/^build *=.*/m, 'build = "."'));
}

export function scaffold(folder: string, from: string | undefined): void {
  if (existsSync(folder) && readdirSync(folder).length > 0) {
    throw new SallyportError("invalid_request", `${folder} is not empty.`, "Name a new folder.");
  }
  if (from !== undefined) return copyRecipe(from, folder);
  mkdirSync(folder, { recursive: true });
  for (const [name, text] of Object.entries(STARTER)) writeFileSync(path.join(folder, name), text);
}
